package offloadtest_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/offloader/offloader/offload"
	"github.com/offloader/offloader/offload/offloadtest"
)

func readingsBecomeRows(t *testing.T) {
	config := offload.Config{Settings: map[string]string{"messageFormat": "json", "maxCommitInterval": "5s"}}
	offloadtest.Run(t, config, func(t *testing.T, d *offloadtest.Driver) {
		d.Publish("readings", offloadtest.Message{Key: "roof", Payload: []byte(`{"celsius":21}`)})
		d.Crash()
		d.Start()
		d.Advance(6 * time.Second)
		if rows := d.Rows("readings"); len(rows) != 1 || rows[0]["celsius"] != json.Number("21") {
			t.Errorf("the table has %v", rows)
		}

		if err := d.Offload("readings"); err != nil {
			t.Fatal(err)
		}
		if e := d.Entries("readings")[0]; !e.Offloaded || e.Messages[0].Key != "roof" {
			t.Errorf("a consumer gets %+v", e)
		}
	})
}

// A driver needs a *testing.T, so in your own code readingsBecomeRows is a Test function.
func Example() {
	_ = testing.InternalTest{Name: "TestReadingsBecomeRows", F: readingsBecomeRows}
}
