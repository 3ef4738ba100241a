package archive

import (
	"context"
	"path"
	"strings"

	"github.com/offloader/offloader/internal/pulsar"
	"github.com/offloader/offloader/internal/store"
	"github.com/offloader/offloader/internal/table"
)

// Roots lists in order the folders of a store that lie where a topic's table would.
func Roots(ctx context.Context, s store.Store) ([]string, error) {
	const depth = 3
	folders := []string{"."}
	for range depth {
		var deeper []string
		for _, folder := range folders {
			entries, err := s.List(ctx, folder, "")
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				if name := path.Join(folder, e.Name); e.IsDir && name != SideRoot && !strings.HasPrefix(e.Name, ".") {
					deeper = append(deeper, name)
				}
			}
		}
		folders = deeper
	}
	return folders, nil
}

// TopicOf returns the topic that a table of ours holds.
func TopicOf(d table.Definition) (pulsar.Topic, bool) {
	topic, err := pulsar.ParseTopic(d.Properties[topicProperty])
	return topic, err == nil
}
