package main

import (
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// goFile is a source file, with the types of its expressions.
type goFile struct {
	path, source string
	syntax       *ast.File
	types        map[ast.Expr]types.TypeAndValue
}

// loadGo type-checks the packages in dirs, and returns their files by path.
func loadGo(dirs []string) (map[string]*goFile, error) {
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	for _, dir := range dirs {
		args = append(args, "./"+dir)
	}
	listed, err := command(".", 20*time.Minute, nil, "go", args...)
	if err != nil {
		return nil, err
	}
	compiled := map[string]string{}
	for line := range strings.SplitSeq(listed, "\n") {
		name, path, _ := strings.Cut(line, "=")
		compiled[name] = path
	}
	positions, files := token.NewFileSet(), map[string]*goFile{}
	config := types.Config{Importer: importer.ForCompiler(positions, "gc", func(name string) (io.ReadCloser, error) { return os.Open(compiled[name]) })}
	for _, dir := range dirs {
		var syntax []*ast.File
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		for _, path := range sources(filepath.Join(dir, "*.go")) {
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			file, err := parser.ParseFile(positions, path, source, 0)
			if err != nil {
				return nil, err
			}
			syntax, files[path] = append(syntax, file), &goFile{path, string(source), file, info.Types}
		}
		if _, err := config.Check(dir, positions, syntax, info); err != nil {
			return nil, err
		}
	}
	return files, nil
}

var statusType = regexp.MustCompile(`(Status|State|Situation|Outcome|Verdict)$`)

// otherStatuses lists the other constants of a status's type. It lists none if
// status is not such a constant.
func otherStatuses(status types.TypeAndValue) (others []*types.Const) {
	named, ok := types.Unalias(status.Type).(*types.Named)
	if !ok || status.Value == nil || !statusType.MatchString(named.Obj().Name()) {
		return nil
	}
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(c.Type(), named) && constant.Compare(c.Val(), token.NEQ, status.Value) {
			others = append(others, c)
		}
	}
	return others
}
