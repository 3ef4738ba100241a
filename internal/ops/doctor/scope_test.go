package doctor_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/offloader/offloader/internal/config"
	"github.com/offloader/offloader/internal/ops/doctor"
	"github.com/offloader/offloader/internal/pulsar"
)

func TestPatternsChooseTheTopicsToExamine(t *testing.T) {
	withFixture(t, func(f *fixture) {
		for _, name := range []string{"shop/eu/refunds", "shop/us/orders"} {
			topic, err := pulsar.ParseTopic(name)
			check(t, err)
			check(t, f.cluster.CreateTopic(topic, 2))
		}
		for given, want := range map[string][]string{
			"":                                {"the settings select 3 of the topics examined"},
			"shop/eu/* shop/empty/*":          {"the settings select 2 of the topics examined"},
			"*/*/orders shop/eu/orders":       {"the settings select 2 of the topics examined"},
			"shop/u*/* shop/eu/Orders x*/*/*": {"the settings select 1 of the topics examined", "shop/eu/Orders matches no topic on the broker", "x*/*/* matches no topic on the broker"},
		} {
			var patterns []config.Pattern
			for text := range strings.FieldsSeq(given) {
				pattern, err := config.ParsePattern(text)
				check(t, err)
				patterns = append(patterns, pattern)
			}
			var got []string
			for _, found := range f.examine(patterns...) {
				if found.Check == "topics" {
					got = append(got, found.Subject+" "+found.Message)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("for %q the findings are %q, want %q", given, got, want)
			}
		}
	})
}

// withoutTenants may not list the cluster's tenants.
type withoutTenants struct{ pulsar.Admin }

func (withoutTenants) Namespaces(context.Context) ([]string, error) { return nil, pulsar.ErrDenied }

func TestAPatternThatNamesItsTenantNeedsNoListOfTenants(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.admin = withoutTenants{f.admin}
		findings := f.examine(config.Pattern{Tenant: "shop", Namespace: "*", Topic: "orders"})
		if !slices.ContainsFunc(findings, func(found doctor.Finding) bool { return found.Message == "select 1 of the topics examined" }) {
			t.Errorf("orders was not examined: %+v", findings)
		}
	})
}
