package workload

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/hamba/avro/v2"
)

// UnbatchedOrders is Orders with one message in each entry.
func UnbatchedOrders() Workload {
	w := Orders()
	w.Name, w.Batched = "unbatched-orders", false
	return w
}

// Wide has Avro records of 200 fields, f0 to f199, of five types in turn.
func Wide() Workload {
	kinds := []struct {
		avroType string
		value    func(*rand.Rand) any
	}{
		{`"long"`, func(r *rand.Rand) any { return r.Int64N(1_000_000) }},
		{`"string"`, func(r *rand.Rand) any { return pick(r, words) }},
		{`"double"`, func(r *rand.Rand) any { return float64(r.IntN(50_000)) / 100 }},
		{`"boolean"`, func(r *rand.Rand) any { return r.IntN(2) == 0 }},
		{`["null", "int"]`, func(r *rand.Rand) any { return []any{nil, r.IntN(100)}[r.IntN(2)] }},
	}
	var names, fields []string
	for f := range 200 {
		names = append(names, "f"+strconv.Itoa(f))
		fields = append(fields, fmt.Sprintf(`{"name": %q, "type": %s}`, names[f], kinds[f%len(kinds)].avroType))
	}
	definition := `{"type": "record", "name": "Wide", "fields": [` + strings.Join(fields, ", ") + `]}`
	schema := avro.MustParse(definition)
	return Workload{Name: "wide", Type: pulsar.AVRO, Schema: definition, Batched: true, Message: func(i int) (string, []byte) {
		r, record := random(i), make(map[string]any, len(names))
		for f, name := range names {
			record[name] = kinds[f%len(kinds)].value(r)
		}
		return strconv.Itoa(i), encode(schema, record)
	}}
}

// Opaque has values of 64 KiB that do not compress, and no schema.
func Opaque() Workload {
	const size = 64 << 10
	return Workload{Name: "opaque", Batched: true, Message: func(i int) (string, []byte) {
		r, payload := random(i), make([]byte, 0, size)
		for len(payload) < size {
			payload = binary.LittleEndian.AppendUint64(payload, r.Uint64())
		}
		return strconv.Itoa(i), payload
	}}
}
