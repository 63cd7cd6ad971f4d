// Package differential plays generated chart histories with Helm 3 and with Windvane on a real API server, and
// holds two properties:
//
//  1. An upgrade gives the same live objects as a fresh install of that chart, apart from what is kept on purpose.
//  2. Where Helm 3 succeeds, Windvane succeeds with only the rights that Helm 3 used, and ends the same or
//     differs in a way that docs/helm.md lists.
//
// docs/sandbox.md says how to run it and how to read a failure.
package differential
