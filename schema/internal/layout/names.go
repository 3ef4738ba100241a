package layout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/offloader/offloader/internal/column"
)

// The rules in this file are part of the table format. Rows are read back by
// applying them again, so a change would orphan what is already stored.

// maxNameBytes leaves room for a suffix within the 255 that catalogs allow.
const maxNameBytes = 200

// sanitise returns a name that every table format and engine can hold.
func sanitise(name string) string {
	if name == "" {
		return "_"
	}
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r == 0x7f || r == unicode.ReplacementChar || strings.ContainsRune(",;{}()=.`", r) {
			return '_'
		}
		return r
	}, name[:min(len(name), maxNameBytes)])
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// candidate returns the nth name that a member may have: price, price__long,
// price__long_2 and so on.
func candidate(base string, shape *Shape, n int) string {
	switch n {
	case 0:
		return base
	case 1:
		return base + "__" + shape.suffix()
	default:
		return base + "__" + shape.suffix() + "_" + strconv.Itoa(n)
	}
}

func (s *Shape) suffix() string {
	switch s.Kind {
	case column.Decimal:
		return fmt.Sprintf("decimal_%d_%d", s.Precision, s.Scale)
	case column.List, column.Map:
		return s.Kind.String() + "_" + s.Members[len(s.Members)-1].Kind.String()
	default:
		return s.Kind.String()
	}
}

// siblings are the fields of one struct, while members are matched to them.
type siblings struct {
	fields  []column.Field
	exact   map[string]int
	folded  map[string]int // the first field of that name; -1 if reserved
	claimed map[int]bool
}

func (s *siblings) add(field column.Field) {
	s.exact[field.Name] = len(s.fields)
	if _, taken := s.folded[fold(field.Name)]; !taken {
		s.folded[fold(field.Name)] = len(s.fields)
	}
	s.fields = append(s.fields, field)
}

// search tries a name's candidates in turn. It stops at a field that can hold
// the shape, or else at the first free name, with index -1. Every candidate
// that it passes is taken for good, so no later field can change a match.
//
// since is the newest field that the search met: the match has existed since
// that one was added.
func (s *siblings) search(name string, shape *Shape) (index, since int, free string) {
	base := sanitise(name)
	for n := 0; ; n++ {
		name := candidate(base, shape, n)
		holder, taken := s.folded[fold(name)]
		if !taken {
			return -1, 0, name
		}
		if i, ok := s.exact[name]; ok && holder >= 0 && !s.claimed[i] && shape.fits(s.fields[i].Type) {
			return i, max(since, i), ""
		}
		since = max(since, holder)
	}
}

// claim gives a member its field, which is added if there is none. Of the
// matches for its name and its aliases the oldest wins, as only that one is
// certain to win again later.
func (s *siblings) claim(member Member, inUse map[string]bool) int {
	best, oldest, free := s.search(member.Name, member.Shape)
	for _, alias := range member.Aliases {
		if inUse[alias] {
			continue
		}
		if index, since, _ := s.search(alias, member.Shape); index >= 0 && (best < 0 || since < oldest) {
			best, oldest = index, since
		}
	}
	if best < 0 {
		best = len(s.fields)
		s.add(column.Field{Name: free, Type: member.bareType()})
	}
	s.claimed[best] = true
	return best
}

// match returns a copy of fields with any that the members lack appended, and
// the index of each member's field: -1 if it needs none.
func match(members []Member, fields []column.Field, reserved []string) ([]column.Field, []int) {
	s := siblings{exact: map[string]int{}, folded: map[string]int{}, claimed: map[int]bool{}}
	for _, name := range reserved {
		s.folded[fold(name)] = -1
	}
	for _, field := range fields {
		s.add(field)
	}
	inUse := make(map[string]bool, len(members))
	for _, member := range members {
		inUse[member.Name] = true
	}
	indexes := slices.Repeat([]int{-1}, len(members))
	for i, member := range members {
		if member.Kind == 0 {
			continue
		}
		// A name that had to change yields to a sibling that is really called so.
		if base := sanitise(member.Name); base != member.Name && inUse[base] {
			member.Name = base + "_"
		}
		indexes[i] = s.claim(member, inUse)
	}
	return s.fields, indexes
}
