package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/offloader/offloader/internal/config"
	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/topic/discovery"
)

// scope is the topics that an examination covers.
type scope struct {
	// patterns is empty for all topics.
	patterns []config.Pattern
	matched  map[config.Pattern]bool
}

func newScope(patterns []config.Pattern) scope { return scope{patterns, map[config.Pattern]bool{}} }

func spansNamespaces(p config.Pattern) bool { return strings.Contains(p.Tenant+p.Namespace, "*") }

// namespaces returns those to search.
func (s scope) namespaces(ctx context.Context, admin pulsar.Admin) ([]string, error) {
	names, err := discovery.Namespaces(ctx, admin, &config.Settings{Topics: config.Topics{Include: s.patterns}})
	return slices.DeleteFunc(names, func(name string) bool { return !s.reaches(name) }), err
}

// reaches reports whether a namespace can hold a covered topic.
func (s scope) reaches(name string) bool {
	tenant, namespace, _ := strings.Cut(name, "/")
	return len(s.patterns) == 0 || slices.ContainsFunc(s.patterns, func(p config.Pattern) bool {
		p.Topic = "*"
		return p.Matches(tenant, namespace, "")
	})
}

// takes reports whether a topic is covered, and notes the patterns that match it.
func (s scope) takes(topic pulsar.Topic) (taken bool) {
	for _, p := range s.patterns {
		if p.Matches(topic.Tenant, topic.Namespace, topic.Name) {
			s.matched[p], taken = true, true
		}
	}
	return taken || len(s.patterns) == 0
}

// unmatched warns of each pattern that has matched no topic, unless it names one whole namespace, which may well be empty.
func (s scope) unmatched() (findings []Finding) {
	for _, p := range s.patterns {
		if !s.matched[p] && (p.Topic != "*" || spansNamespaces(p)) {
			findings = append(findings, Finding{
				Severity: Warning, Check: "topics", Subject: p.String(), Message: "matches no topic on the broker", Remedy: "Check the name, which is case-sensitive.",
			})
		}
	}
	return findings
}
