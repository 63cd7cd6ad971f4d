// Package flux tests `windvane run --flux` on the sandbox. docs/flux.md says how to run it beside Flux's own controllers.
package flux
