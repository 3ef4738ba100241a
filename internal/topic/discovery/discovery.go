// Package discovery finds the topics that the settings select.
package discovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/offloader/offloader/internal/config"
	"github.com/offloader/offloader/internal/pulsar"
)

// The pause between two searches grows with the size of the cluster. That keeps the number of requests per second from growing.
const (
	minPause          = 3 * time.Second
	pausePerNamespace = 50 * time.Millisecond
	pausePerTopic     = 10 * time.Millisecond
)

// Topics maps each selected topic to the indexes of its partitions.
type Topics map[pulsar.Topic][]int32

// Finder searches one cluster for the selected topics. Its methods may be called concurrently.
type Finder struct {
	admin pulsar.Admin
	// latest can be read while a search is under way.
	latest atomic.Pointer[outcome]

	mu       sync.Mutex
	settings *config.Settings
	// ownership is nil if this process offloads every partition, whichever broker owns it.
	ownership *ownershipFilter
	// searchDue is the earliest time for the next search. It is used only with an ownership filter,
	// when Find is called more often than the cluster should be searched.
	searchDue time.Time
	// found has the selected topics of each namespace, as of the last search.
	found map[string]Topics
	// leftOut has the other topics of those namespaces. A search replaces it, and nothing changes it.
	leftOut map[pulsar.Topic]leftOut
	// offloadedFrom has the namespaces that ever had a selected topic. They are searched even if the settings
	// no longer cover them, since their topics may still have the subscription.
	offloadedFrom map[string]bool
	// thresholds caches whether each topic has an offload threshold, and switches its switch.
	thresholds map[pulsar.Topic]answer[bool]
	switches   map[pulsar.Topic]answer[pulsar.Switch]
	// shadows caches whether each topic is a shadow topic, which never changes while the topic exists.
	shadows map[pulsar.Topic]bool
}

// leftOut is a topic that is not selected.
type leftOut struct {
	partitions []int32
	cause      cause
	since      time.Time // when a search first found that cause
}

// outcome is what a [PauseWatch] needs of the last call of [Finder.Find].
type outcome struct {
	leftOut      map[pulsar.Topic]leftOut
	owns         func(pulsar.Partition) bool
	subscription string
}

// New returns a finder that has found nothing yet.
func New(admin pulsar.Admin, s *config.Settings) *Finder {
	f := &Finder{
		admin: admin, settings: s, offloadedFrom: map[string]bool{}, shadows: map[pulsar.Topic]bool{},
		thresholds: map[pulsar.Topic]answer[bool]{}, switches: map[pulsar.Topic]answer[pulsar.Switch]{},
	}
	f.latest.Store(&outcome{})
	// An Admin that cannot say which broker owns a partition stands for a cluster of one broker.
	if cluster, ok := admin.(pulsar.Ownership); ok && s.Topics.Ownership == config.OwnLocal {
		f.ownership = &ownershipFilter{cluster: cluster}
	}
	return f
}

// SetSettings changes which topics are selected.
func (f *Finder) SetSettings(s *config.Settings) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.settings, f.searchDue = s, time.Time{}
}

// Find returns the selected topics, and how long to pause before calling it again. It returns them
// even with an error: whatever could not be searched stays as it was last found.
func (f *Finder) Find(ctx context.Context) (Topics, time.Duration, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.publish()
	if f.ownership == nil {
		return f.searchAll(ctx)
	}
	var searchErr error
	if !time.Now().Before(f.searchDue) {
		var pause time.Duration
		_, pause, searchErr = f.searchAll(ctx)
		if searchErr == nil {
			f.searchDue = time.Now().Add(pause)
		}
	}
	owned, err := f.ownership.owned(ctx, f.all())
	return owned, ownershipPause, cmp.Or(searchErr, err)
}

func (f *Finder) publish() {
	latest := &outcome{leftOut: f.leftOut, subscription: f.settings.Pulsar.Subscription, owns: func(pulsar.Partition) bool { return true }}
	if f.ownership != nil {
		if latest.owns = f.ownership.owns; latest.owns == nil {
			return
		}
	}
	f.latest.Store(latest)
}

func (f *Finder) all() Topics {
	all := Topics{}
	for _, topics := range f.found {
		maps.Copy(all, topics)
	}
	return all
}

func (f *Finder) searchAll(ctx context.Context) (Topics, time.Duration, error) {
	namespaces, err := Namespaces(ctx, f.admin, f.settings)
	if err == nil {
		namespaces = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(namespaces, maps.Keys(f.offloadedFrom)))))
		found, seen, left := map[string]Topics{}, map[pulsar.Topic]bool{}, map[pulsar.Topic]leftOut{}
		for _, namespace := range namespaces {
			topics, searchErr := f.searchNamespace(ctx, namespace, seen, left)
			found[namespace], err = topics, cmp.Or(err, searchErr)
		}
		f.found, f.leftOut = found, left
		maps.DeleteFunc(f.thresholds, func(t pulsar.Topic, _ answer[bool]) bool { return !seen[t] })
		maps.DeleteFunc(f.switches, func(t pulsar.Topic, _ answer[pulsar.Switch]) bool { return !seen[t] })
		maps.DeleteFunc(f.shadows, func(t pulsar.Topic, _ bool) bool { return !seen[t] })
	}
	all := f.all()
	return all, max(minPause, time.Duration(len(namespaces))*pausePerNamespace, time.Duration(len(all))*pausePerTopic), err
}

// Reconsider forgets what is cached about a topic, so that the next call of Find asks the broker again.
func (f *Finder) Reconsider(topic pulsar.Topic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.thresholds, topic)
	delete(f.switches, topic)
	delete(f.shadows, topic)
	f.searchDue = time.Time{}
}

// Namespaces returns all namespaces that can hold a selected topic, and perhaps others. It lists as little as
// the patterns allow, because listing all tenants takes more permissions than reading one.
func Namespaces(ctx context.Context, admin pulsar.Admin, settings *config.Settings) ([]string, error) {
	tenants, literal := settings.Tenants()
	if !literal {
		return admin.Namespaces(ctx)
	}
	var namespaces []string
	for _, tenant := range tenants {
		names, literal := settings.Namespaces(tenant)
		for _, name := range names {
			namespaces = append(namespaces, tenant+"/"+name)
		}
		if !literal {
			listed, err := admin.TenantNamespaces(ctx, tenant)
			if err != nil {
				return nil, err
			}
			namespaces = append(namespaces, listed...)
		}
	}
	return namespaces, nil
}

// searchNamespace returns a namespace's selected topics. It adds all of its topics to seen, and the others to left.
func (f *Finder) searchNamespace(ctx context.Context, namespace string, seen map[pulsar.Topic]bool, left map[pulsar.Topic]leftOut) (Topics, error) {
	if tenant, name, _ := strings.Cut(namespace, "/"); (pulsar.Topic{Tenant: tenant, Namespace: name}).IsSystem() {
		return nil, nil
	}
	partitions, err := f.admin.Partitions(ctx, namespace)
	if err != nil {
		for topic, before := range f.leftOut {
			if topic.Tenant+"/"+topic.Namespace == namespace {
				left[topic] = before
			}
		}
		return f.found[namespace], fmt.Errorf("list the topics of %s: %w", namespace, err)
	}
	if len(partitions) == 0 {
		delete(f.offloadedFrom, namespace)
	}
	topics := Topics{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], p.Index)
	}
	for topic, indexes := range topics {
		seen[topic] = true
		before := f.leftOut[topic]
		why, askErr := f.whyLeftOut(ctx, pulsar.Partition{Topic: topic, Index: indexes[0]})
		selected := why == cause{}
		if askErr != nil { // the topic stays as it was, and the search goes on
			_, selected = f.found[namespace][topic]
			why = before.cause
			err = cmp.Or(err, fmt.Errorf("find out whether to offload %s: %w", topic, askErr))
		}
		if selected {
			f.offloadedFrom[namespace] = true
			continue
		}
		delete(topics, topic)
		if why != before.cause {
			before.since = time.Now()
		}
		if why != neverOffloaded && why != (cause{}) {
			left[topic] = leftOut{partitions: indexes, cause: why, since: before.since}
		}
	}
	return topics, err
}
