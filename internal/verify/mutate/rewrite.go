package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strings"
)

// kind is a kind of fault.
type kind string

const (
	forcedCondition  kind = "condition"
	skippedStatement kind = "statement"
	droppedArgument  kind = "minmax"
	narrowedStatus   kind = "status"
	changedLua       kind = "lua"
)

var kinds = []kind{forcedCondition, skippedStatement, droppedArgument, narrowedStatus, changedLua}

// mutant is one small fault. Its number is its place in the list, from 1.
type mutant struct {
	// name says where and what, without a line number, which would soon be stale.
	name string
	kind kind
	// A Lua mutant replaces a line.
	line, lineAfter string
}

// rewriter inserts calls to package mutant into one Go file.
type rewriter struct {
	*goFile
	mutants    *[]mutant
	function   string
	insertions []insertion
	wrapped    map[ast.Expr]bool
}

// insertion puts text at offset, in place of the bytes that it replaces.
type insertion struct {
	offset, replaces int
	text             string
}

// rewriteGo returns a file's source with its mutants compiled in, and adds them to the list.
func rewriteGo(f *goFile, mutants *[]mutant) string {
	r := &rewriter{goFile: f, mutants: mutants, wrapped: map[ast.Expr]bool{}}
	file, source := f.syntax, f.source
	r.insert(file.Name.End(), `; import "stripe-provider/internal/verify/mutate/mutant"`)
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok {
			r.function = f.Name.Name
			ast.Inspect(f, r.visit)
		}
	}
	slices.SortStableFunc(r.insertions, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })
	var out strings.Builder
	done := 0
	for _, in := range r.insertions {
		out.WriteString(source[done:in.offset] + in.text)
		done = in.offset + in.replaces
	}
	out.WriteString(source[done:] + "\nvar _ = mutant.Script\n")
	return strings.ReplaceAll(out.String(), "redis.NewScript(", "mutant.Script(")
}

func (r *rewriter) visit(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.IfStmt:
		r.condition(n.Cond, true, false)
	case *ast.SwitchStmt:
		for _, clause := range n.Body.List {
			for _, c := range clause.(*ast.CaseClause).List {
				if n.Tag == nil {
					r.condition(c, true, false)
				}
			}
		}
	case *ast.BinaryExpr:
		if n.Op == token.LAND || n.Op == token.LOR {
			// Each mutant drops one term.
			r.condition(n.X, n.Op == token.LAND)
			r.condition(n.Y, n.Op == token.LAND)
		}
		if n.Op == token.NEQ {
			r.narrow(n)
		}
	case *ast.CallExpr:
		r.dropArguments(n)
		if strings.HasSuffix(r.text(n.Fun), ".refuseIf") {
			r.condition(n.Args[0], false)
		}
	case *ast.AssignStmt:
		if n.Tok != token.DEFINE && r.text(n.Lhs[0]) != "_" && !strings.Contains(r.text(n), "func(") {
			r.wrap(n, skippedStatement, "skipped", "mutant.Skip(%d, func() { ", " })")
		}
	case *ast.IncDecStmt:
		r.wrap(n, skippedStatement, "skipped", "mutant.Skip(%d, func() { ", " })")
	}
	return true
}

// condition forces e to each value, unless it is made of terms, which get their own mutants.
func (r *rewriter) condition(e ast.Expr, values ...bool) {
	if b, ok := ast.Unparen(e).(*ast.BinaryExpr); ok && (b.Op == token.LAND || b.Op == token.LOR) || r.wrapped[e] {
		return
	}
	r.wrapped[e] = true
	for _, value := range values {
		r.wrap(e, forcedCondition, fmt.Sprint(value), fmt.Sprintf("mutant.Force(%%d, %t, ", value), ")")
	}
}

// dropArguments gives a call of min or max one mutant for each argument.
func (r *rewriter) dropArguments(call *ast.CallExpr) {
	replacement, found := map[string]string{"min": "mutant.Min", "max": "mutant.Max"}[r.text(call.Fun)]
	if !found || r.types[call].Value != nil { // a constant must stay one
		return
	}
	r.replace(call.Pos(), call.Lparen+1, fmt.Sprintf("%s(%d, ", replacement, len(*r.mutants)+1))
	for _, arg := range call.Args {
		r.add(call, droppedArgument, "without "+r.text(arg))
	}
}

// narrow gives `status != A` one mutant, `status == B`, for each other constant B.
func (r *rewriter) narrow(e *ast.BinaryExpr) {
	others := otherStatuses(r.types[e.Y])
	if len(others) < 2 { // with one other, the two say the same
		return
	}
	first, values := len(*r.mutants)+1, ""
	for _, other := range others {
		r.add(e, narrowedStatus, "== "+other.Name())
		values += ", " + other.Val().ExactString()
	}
	r.insert(e.Pos(), fmt.Sprintf("mutant.Differs(%d, ", first))
	r.replace(e.X.End(), e.Y.Pos(), ", ")
	r.closeAfter(e, values+")")
}

func (r *rewriter) wrap(n ast.Node, k kind, change, before, after string) {
	r.add(n, k, change)
	r.insert(n.Pos(), fmt.Sprintf(before, len(*r.mutants)))
	r.closeAfter(n, after)
}

func (r *rewriter) add(n ast.Node, k kind, change string) {
	add(r.mutants, mutant{name: fmt.Sprintf("%s %s: %s → %s", r.path, r.function, r.text(n), change), kind: k})
}

// closeAfter goes first, since an inner wrapping that ends at the same place must close first.
func (r *rewriter) closeAfter(n ast.Node, text string) {
	r.insertions = slices.Insert(r.insertions, 0, insertion{offset: r.offset(n.End()), text: text})
}

func (r *rewriter) insert(at token.Pos, text string) { r.replace(at, at, text) }

func (r *rewriter) replace(from, to token.Pos, text string) {
	r.insertions = append(r.insertions, insertion{r.offset(from), int(to - from), text})
}

func (r *rewriter) offset(at token.Pos) int { return int(at - r.syntax.FileStart) }

func (r *rewriter) text(n ast.Node) string { return r.source[r.offset(n.Pos()):r.offset(n.End())] }

// add numbers a mutant whose name is taken.
func add(mutants *[]mutant, m mutant) {
	base := strings.Join(strings.Fields(m.name), " ")
	m.name = base
	for n := 2; slices.ContainsFunc(*mutants, func(other mutant) bool { return other.name == m.name }); n++ {
		m.name = fmt.Sprintf("%s (%d)", base, n)
	}
	*mutants = append(*mutants, m)
}

var (
	luaCondition = regexp.MustCompile(`\b(?:else)?if (.+?) then\b`)
	luaWrite     = regexp.MustCompile(`(?:^\s*|\bthen |\belse )(redis\.call\('(?:HSET|HSETNX|HDEL|DEL|HINCRBY|ZADD|ZREM|ZREMRANGEBYSCORE|PEXPIRE|SET)'.*?\))(?: else| end|$)`)
	luaChoice    = regexp.MustCompile(`^\s*(?:local )?\w+ = (.+?) and .+ or `)
)

// addLua adds the mutants of the Lua in source: a condition made false or with
// one term dropped, and a write left out.
func addLua(path, source string, mutants *[]mutant) {
	if !strings.HasSuffix(path, ".lua") && !strings.Contains(source, "ledgerScript(") {
		return // a sentence can have "if" and "then" too
	}
	for line := range strings.SplitSeq(source, "\n") {
		change := func(from, to string) {
			name := fmt.Sprintf("%s Lua: %s → %s", path, from, cmp.Or(to, "skipped"))
			add(mutants, mutant{name, changedLua, line, strings.Replace(line, from, to, 1)})
		}
		if strings.HasPrefix(strings.TrimSpace(line), "//") || strings.HasPrefix(strings.TrimSpace(line), "--") {
			continue
		}
		if m := luaWrite.FindStringSubmatch(line); m != nil {
			change(m[1], "")
		}
		if m := luaChoice.FindStringSubmatch(line); m != nil && !strings.Contains(m[1], "(") {
			change(m[1]+" and", "false and")
		}
		for _, m := range luaCondition.FindAllStringSubmatch(line, -1) {
			change(m[1]+" then", "false then")
			terms := strings.Split(m[1], " and ")
			if len(terms) > 1 && !slices.ContainsFunc(terms, func(t string) bool { return strings.Count(t, "(") != strings.Count(t, ")") }) {
				for _, term := range terms {
					change(m[1]+" then", strings.Replace(m[1], term, "true", 1)+" then")
				}
			}
		}
	}
}
