// Package operator tests the front end for operators' own kinds on a real API
// server: the operator package in this process, and `windvane run --watches-file`
// as the real binary, with no more rights than operators really have.
//
// The swap tests also run the real originals if WINDVANE_TEST_OPERATOR_SDK and
// WINDVANE_TEST_PLUGINS hold the paths of their binaries.
package operator
