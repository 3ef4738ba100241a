package service

import (
	"github.com/offloader/offloader/internal/daemon/doctor"
	"github.com/offloader/offloader/internal/pulsar"
)

// Doctor returns one that examines the service's broker and every store.
func (c Config) Doctor() doctor.Doctor {
	d := doctor.Doctor{
		Settings: c.Targets.Settings(), Broker: c.Backends.Broker, Admin: c.Backends.Admin,
		Destination: func(topic pulsar.Topic) doctor.Destination { return c.Targets.For(topic).destination() },
	}
	for _, storage := range c.Targets.current.Load().storages {
		d.Stores = append(d.Stores, storage.Store)
	}
	return d
}

func (t *Target) destination() doctor.Destination {
	return doctor.Destination{Settings: t.Settings, Store: t.Store, SealRefusal: t.sealRefusal()}
}
