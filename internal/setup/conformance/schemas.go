package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// schemaNames has the names that each answer's schema may go by, besides its
// operation's with -response or -result. A bare "refund" is left out: that is
// more likely an entry of a transaction's refunds. docs/check.md lists them.
var schemaNames = map[operation][]string{
	opDescribe:         {"describe", "description"},
	opFindCustomers:    {"customer-search-response", "customer-search-result", "candidates"},
	opGetCustomer:      {"customer"},
	opListTransactions: {"transaction-list", "transactions"},
	opGetTransaction:   {"transaction"},
	opGetSubscription:  {"subscription"},
	opRefund:           nil,
	opCancel:           {"cancel-response", "cancel-result"},
	opGetOperation:     {"operation", "operation-status"},
	opListAttempts:     {"payment-attempts-page", "payment-attempt-list", "payment-attempts"},
	opError:            {"error", "error-envelope"},
}

func namesFor(op operation) []string {
	stem := strings.ReplaceAll(string(op), "_", "-")
	return append([]string{stem + "-response", stem + "-result"}, schemaNames[op]...)
}

type schemaSet map[operation]answerSchema

type answerSchema struct {
	*jsonschema.Schema
	file string
}

type schemaFile struct {
	path string // within the folder, with slashes
	id   string
	doc  any // as package jsonschema takes it
}

func (f schemaFile) name() string {
	name := strings.ToLower(path.Base(f.path))
	name = strings.TrimSuffix(strings.TrimSuffix(name, ".json"), ".schema")
	return strings.ReplaceAll(name, "_", "-")
}

func (f schemaFile) url() string { return (&url.URL{Scheme: "file", Path: "/" + f.path}).String() }

// folder is the compiler's only loader, so no $ref reaches the network or
// another file.
type folder []schemaFile

// Load finds a file by its $id or, failing that, by the longest ending that
// its path shares with the address.
func (files folder) Load(address string) (any, error) {
	if i := slices.IndexFunc(files, func(f schemaFile) bool { return f.id == address }); i >= 0 {
		return files[i].doc, nil
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(files, func(f schemaFile) bool { return "/"+f.path == u.Path }); i >= 0 {
		return files[i].doc, nil
	}
	for ending := strings.TrimPrefix(u.Path, "/"); ending != ""; _, ending, _ = strings.Cut(ending, "/") {
		found := files.filter(func(f schemaFile) bool { return strings.HasSuffix("/"+f.path, "/"+ending) })
		if len(found) > 1 {
			return nil, fmt.Errorf("both %s and %s could be meant", found[0].path, found[1].path)
		}
		if len(found) == 1 {
			return found[0].doc, nil
		}
	}
	return nil, errors.New("no file in the folder has that $id or name")
}

func (files folder) filter(keep func(schemaFile) bool) folder {
	return slices.DeleteFunc(slices.Clone(files), func(f schemaFile) bool { return !keep(f) })
}

// matching returns the files with the first of op's names that any file has.
func (files folder) matching(op operation) folder {
	for _, name := range namesFor(op) {
		found := files.filter(func(f schemaFile) bool { return f.name() == name })
		// Chargeless's other contracts may use the same names.
		if ours := found.filter(func(f schemaFile) bool { return strings.Contains(f.path, "merchant-provider") }); len(ours) > 0 {
			return ours
		}
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func readFolder(dir fs.FS) (folder, error) {
	var files folder
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == "examples":
			return fs.SkipDir // bodies, which would pass for schemas that allow anything
		case entry.IsDir() || !strings.EqualFold(path.Ext(name), ".json"):
			return nil
		}
		data, err := fs.ReadFile(dir, name)
		if err != nil {
			return err
		}
		doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err != nil {
			return fmt.Errorf("%s is not JSON: %w", name, err)
		}
		members, _ := doc.(map[string]any)
		id, _ := members["$id"].(string)
		files = append(files, schemaFile{path: name, id: strings.TrimSuffix(id, "#"), doc: doc})
		return nil
	})
	if err == nil && len(files) == 0 {
		err = errors.New("the folder holds no .json file")
	}
	return files, err
}

func loadSchemas(dir string) (schemaSet, error) {
	files, err := readFolder(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.AssertFormat()
	compiler.UseLoader(files)

	set := schemaSet{}
	for op := range schemaNames {
		found := files.matching(op)
		if len(found) == 0 {
			continue
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("both %s and %s could be the schema of %s; keep one", found[0].path, found[1].path, op)
		}
		schema, err := compiler.Compile(found[0].url())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", found[0].path, err)
		}
		set[op] = answerSchema{schema, found[0].path}
	}
	if len(set) == 0 {
		return nil, errors.New("no file is named after an answer, such as refund-response.json; docs/check.md has the naming rule")
	}
	return set, nil
}

func (r *run) checkSchemas(context.Context) error {
	checked := false
	for _, a := range r.answers {
		schema, ok := r.schemas[a.kind()]
		if !ok {
			continue
		}
		checked = true
		body, err := jsonschema.UnmarshalJSON(bytes.NewReader(a.Body))
		if err == nil {
			err = schema.Validate(body)
		}
		if err != nil {
			return fmt.Errorf("%s answered %d, which breaks %s: %w", a.operation, a.Status, schema.file, innermost(err))
		}
	}
	return unless(checked, "no answer of this run has a schema in the folder")
}

// innermost returns the cause that names a field.
func innermost(err error) error {
	cause, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	for len(cause.Causes) > 0 {
		cause = cause.Causes[0]
	}
	return cause
}

func (r *run) checkSchemaCoverage(context.Context) error {
	var missing []string
	for _, a := range r.answers {
		if _, ok := r.schemas[a.kind()]; !ok {
			missing = append(missing, fmt.Sprintf("%s (%s.json)", a.kind(), namesFor(a.kind())[0]))
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return warnf("not validated for want of a schema: %s", strings.Join(slices.Compact(missing), ", "))
	}
	return nil
}
