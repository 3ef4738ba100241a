package offload_test

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var addToAPI = flag.Bool("add-to-api", false, "add the new exported names to api.txt")

// api.txt has a line for each thing that a program can rely on, and never loses one.
func TestTheAPIOnlyGrows(t *testing.T) {
	content, err := os.ReadFile("api.txt")
	check(t, err)
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
	present := slices.Concat(exported(t, "."), exported(t, "offloadtest"))
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("this has gone or changed, which breaks programs: %s", line)
		}
	}
	added := slices.DeleteFunc(present, func(line string) bool { return slices.Contains(promised, line) })
	if *addToAPI {
		check(t, os.WriteFile("api.txt", []byte(strings.Join(slices.Sorted(slices.Values(append(promised, added...))), "\n")+"\n"), 0o644))
	} else if len(added) > 0 {
		t.Errorf("these would be promises for good; if that is meant, run this test with -add-to-api:\n%s", strings.Join(added, "\n"))
	}
}

func exported(t *testing.T, dir string) (lines []string) {
	names, err := filepath.Glob(filepath.Join(dir, "*.go"))
	check(t, err)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		check(t, err)
		add := func(format string, args ...any) {
			lines = append(lines, file.Name.Name+": "+fmt.Sprintf(format, args...))
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.FuncDecl:
				if receiver := typesOf(n.Recv); receiver == "" || ast.IsExported(strings.TrimPrefix(receiver, "*")) {
					add("func (%s) %s%s", receiver, n.Name, signature(n.Type))
				}
			case *ast.ValueSpec:
				for _, name := range n.Names {
					add("value %s", name)
				}
			case *ast.TypeSpec:
				describeType(n, add)
			default:
				return true
			}
			return false
		})
	}
	return lines
}

func describeType(spec *ast.TypeSpec, add func(string, ...any)) {
	switch kind := spec.Type.(type) {
	case *ast.StructType:
		add("type %s struct", spec.Name)
		for _, field := range kind.Fields.List {
			for _, name := range field.Names {
				add("field %s.%s %s", spec.Name, name, types.ExprString(field.Type))
			}
		}
	case *ast.InterfaceType: // on one line, since a new method breaks those who implement it
		var methods []string
		for _, method := range kind.Methods.List {
			methods = append(methods, method.Names[0].Name+signature(method.Type.(*ast.FuncType)))
		}
		add("type %s interface { %s }", spec.Name, strings.Join(methods, "; "))
	default:
		add("type %s %s", spec.Name, types.ExprString(kind))
	}
}

func signature(f *ast.FuncType) string {
	return fmt.Sprintf("(%s) (%s)", typesOf(f.Params), typesOf(f.Results))
}

// typesOf leaves the names out, as no caller depends on them.
func typesOf(fields *ast.FieldList) string {
	var list []string
	for _, field := range cmp.Or(fields, &ast.FieldList{}).List {
		list = append(list, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
	}
	return strings.Join(list, ", ")
}
