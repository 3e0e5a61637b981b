// Package mutant is what mutated code calls. Every mutant is compiled in, and
// the environment chooses the one that is on, so the tests are built only once.
package mutant

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

var (
	on, _ = strconv.Atoi(os.Getenv("MUTANT"))
	// With no mutant on, this file gets the number of each that would have mattered.
	logPath = os.Getenv("MUTANT_LOG")
	logged  sync.Map
)

// Force returns forced in place of value, if mutant id is on.
func Force(id int, forced, value bool) bool {
	if value != forced && reached(id) {
		return forced
	}
	return value
}

// Skip runs statement, unless mutant id is on.
func Skip(id int, statement func()) {
	if !reached(id) {
		statement()
	}
}

// Min is min. Mutant first+i drops argument i.
func Min[T cmp.Ordered](first int, args ...T) T { return dropOne(first, slices.Min, args) }

// Max is max. Mutant first+i drops argument i.
func Max[T cmp.Ordered](first int, args ...T) T { return dropOne(first, slices.Max, args) }

func dropOne[T cmp.Ordered](first int, choose func([]T) T, args []T) T {
	chosen := choose(args)
	for i := range args {
		if without := choose(slices.Concat(args[:i], args[i+1:])); without != chosen && reached(first+i) {
			return without
		}
	}
	return chosen
}

// Differs is status != excluded. Mutant first+i makes it status == others[i].
func Differs[T comparable](first int, status, excluded T, others ...T) bool {
	differs := status != excluded
	for i, other := range others {
		differs = Force(first+i, status == other, differs)
	}
	return differs
}

// Script is redis.NewScript, with the line of a Lua mutant replaced.
func Script(source string) *redis.Script {
	if line := os.Getenv("MUTANT_LINE"); line != "" {
		source = strings.Replace(source, line, os.Getenv("MUTANT_LINE_AFTER"), 1)
	}
	return redis.NewScript(source)
}

func reached(id int) bool {
	if logPath == "" {
		return id == on
	}
	if _, seen := logged.LoadOrStore(id, true); !seen {
		f, err := os.OpenFile(logPath, os.O_APPEND|os.O_WRONLY, 0)
		if err != nil {
			panic(err)
		}
		fmt.Fprintln(f, id)
		_ = f.Close()
	}
	return false
}
