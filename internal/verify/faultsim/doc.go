// Package faultsim is the seeded fault simulation. It is all tests:
// simulation_test.go says how to run it.
package faultsim
