package main

import (
	"testing"
	"time"

	"github.com/offloader/offloader/offload"
	"github.com/offloader/offloader/offload/offloadtest"
)

func TestCount(t *testing.T) {
	offloadtest.Run(t, offload.Config{}, func(t *testing.T, d *offloadtest.Driver) {
		d.Publish("events", offloadtest.Message{Payload: []byte("a")}, offloadtest.Message{Payload: []byte("b")})
		d.Advance(2 * time.Minute)
		if n := count(t.Context(), d.Service(), "events"); n != 2 {
			t.Errorf("there are %d messages", n)
		}
	})
}
