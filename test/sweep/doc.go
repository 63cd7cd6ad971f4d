// Package sweep interrupts the real controller at every write of an operation, and checks that the
// release ends as it does with no interruption.
//
// A story is first run clean. Each write of that run is a point, and the story is run again, in a
// new namespace, for each point and each fault. A cut after one write and a cut before the next
// often leave the same state; they are run and counted apart.
//
// By default every crash of the Release front end is run, and a sample of the rest that -seed
// picks. With -all, everything is.
package sweep
