package main

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// fileSuffix turns a secret's name into the variable that names its file.
const fileSuffix = "_FILE"

// loadFile takes a secret's value from the file that NAME_FILE names, if any.
func (v *variable) loadFile() {
	fileVariable := v.name + fileSuffix
	path := unquote(os.Getenv(fileVariable))
	if path == "" {
		return
	}
	if v.value != "" {
		v.fileProblem = settingProblem{v.name + " and " + fileVariable + " are both set", "Unset one of them."}
		return
	}
	v.name += " (from " + fileVariable + ")"
	text, err := readTextFile(path)
	v.value = unquote(string(text))
	switch {
	case err != nil:
		v.fileProblem = settingProblem{v.name + " cannot be read: " + err.Error(), "Give the path of a file that this user may read."}
	case v.value == "":
		// Taken as unset, an empty file could turn a check such as BEARER_TOKEN off.
		v.fileProblem = settingProblem{v.name + " is empty", "Put the value in the file, or unset " + fileVariable + "."}
	}
}

// secret returns v, which is tagged as a secret. Every use of one starts here, so
// that a file's problem stops only the commands that need the file.
func (s *settings) secret(v variable) variable {
	if v.fileProblem != (settingProblem{}) {
		s.reject(v, v.fileProblem)
	}
	return v
}

// readTextFile leaves the path out of its error: a secret may have been set in its place.
func readTextFile(path string) ([]byte, error) {
	raw, err := os.ReadFile(path) //nolint:gosec // The operator names the file.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failed.Err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
