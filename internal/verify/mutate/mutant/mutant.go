// Package mutant is what mutated code calls. Every mutant is compiled in, and
// the environment chooses the one that is on, so the tests are built only once.
package mutant

import (
	"fmt"
	"os"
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
