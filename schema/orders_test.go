package schema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	hamba "github.com/hamba/avro/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/offloader/offloader/schema"
)

var ordersDefinition = record("Order",
	"order_id", `"long"`, "customer_id", `"long"`, "ts", logical("long", "timestamp-millis"),
	"status", `{"type":"enum","name":"Status","symbols":["NEW","PAID","PACKED","SHIPPED","RETURNED"]}`,
	"country", `"string"`, "sku", `"string"`, "quantity", `"int"`, "price", `"double"`,
	"discount", `["null","double"]`, "note", `["null","string"]`, "trace_id", `"string"`,
	"address", record("Address", "street", `"string"`, "city", `"string"`, "zip", `"string"`),
	"tags", arrayOf(`"string"`))

type order struct {
	OrderID    int64    `json:"order_id"`
	CustomerID int64    `json:"customer_id"`
	Time       int64    `json:"ts"`
	Status     string   `json:"status"`
	Country    string   `json:"country"`
	SKU        string   `json:"sku"`
	Quantity   int      `json:"quantity"`
	Price      float64  `json:"price"`
	Discount   *float64 `json:"discount"`
	Note       *string  `json:"note"`
	TraceID    string   `json:"trace_id"`
	Address    struct {
		Street string `json:"street"`
		City   string `json:"city"`
		Zip    string `json:"zip"`
	} `json:"address"`
	Tags []string `json:"tags"`
}

func encodeOrders(encode func(order) []byte) [][]byte {
	rng := rand.New(rand.NewPCG(1, 1))
	letters := func(least, most int) string {
		word := make([]byte, least+rng.IntN(most-least+1))
		for i := range word {
			word[i] = 'a' + byte(rng.IntN(26))
		}
		return string(word)
	}
	payloads := make([][]byte, 4000)
	for i := range payloads {
		o := order{
			OrderID: int64(1_000_000 + i), CustomerID: rng.Int64N(100_000), Time: int64(1_700_000_000_000 + i),
			Status:  []string{"NEW", "PAID", "PACKED", "SHIPPED", "RETURNED"}[rng.IntN(5)],
			Country: letters(2, 2), SKU: letters(12, 12), Quantity: 1 + rng.IntN(9), Price: float64(rng.IntN(50_000)) / 100,
			TraceID: letters(32, 32), Tags: []string{},
		}
		o.Address.Street, o.Address.City, o.Address.Zip = fmt.Sprint(i%999, " ", letters(3, 9), " street"), letters(3, 9), letters(5, 5)
		if rng.IntN(10) < 3 {
			o.Discount = new(float64(rng.IntN(50)) / 100)
		}
		if rng.IntN(2) == 0 {
			o.Note = new(letters(40, 120))
		}
		for range rng.IntN(4) {
			o.Tags = append(o.Tags, letters(3, 9))
		}
		payloads[i] = encode(o)
	}
	return payloads
}

type workload struct {
	name     string
	info     schema.Info
	payloads [][]byte
}

func workloads() []workload {
	encoder, parsed := hamba.Config{TagKey: "json", DisableBlockSizeHeader: true}.Freeze(), hamba.MustParse(ordersDefinition)
	asJSON := encodeOrders(func(o order) []byte { return must(json.Marshal(o)) })
	var samples []string
	for _, payload := range asJSON[:100] {
		samples = append(samples, string(payload))
	}
	asProtobuf := encodeOrders(func(o order) []byte {
		message := dynamicpb.NewMessage(messageType("Order"))
		if err := protojson.Unmarshal(must(json.Marshal(o)), message); err != nil {
			panic(err)
		}
		return must(proto.MarshalOptions{Deterministic: true}.Marshal(message))
	})
	asCSV := encodeOrders(func(o order) []byte {
		return fmt.Appendf(nil, "%d,%d,%v,%s,%s", o.OrderID, o.Time, o.Price, o.SKU, o.Address.Street)
	})
	goClient := hamba.Config{TagKey: "json"}.Freeze()
	fromGo := encodeOrders(func(o order) []byte { return must(goClient.Marshal(parsed, o)) })
	return []workload{
		{"avro from go", adapt(avroInfo(ordersDefinition), string(fromGo[0]), string(fromGo[1]), string(fromGo[2])), fromGo},
		{"json", adapt(jsonInfo(ordersDefinition), samples...), asJSON},
		{"inferred", adapt(schema.AsJSON(schema.Info{}), samples...), asJSON},
		{"protobuf", nativeInfo("Order"), asProtobuf},
		{"csv", adapt(csvInfo("id:long", "ts:timestamp", "price:double", "sku", "street"), "1,1,1,a,a"), asCSV},
		{"avro", avroInfo(ordersDefinition), encodeOrders(func(o order) []byte { return must(encoder.Marshal(parsed, o)) })},
	}
}

// passes returns functions that shred and assemble all of the payloads.
func (w workload) passes(t testing.TB) (shred, assemble func()) {
	b := newBench(w.info)
	cursors, out := b.Cursors(nil), []byte(nil)
	shred = func() {
		b.Reset()
		for _, payload := range w.payloads {
			if exact, err := b.plan.Shred(b.Buffers, nil, payload); !exact {
				t.Fatalf("%q is not exact: %v", payload, err)
			}
		}
	}
	assemble = func() {
		cursors = b.Cursors(cursors)
		for _, payload := range w.payloads {
			var err error
			if out, err = b.plan.Assemble(out[:0], cursors); err != nil || string(out) != string(payload) {
				t.Fatalf("%q came back as %q, %v", payload, out, err)
			}
		}
	}
	shred()
	return shred, assemble
}

func TestOrdersAreExactAndNeedNoAllocation(t *testing.T) {
	for _, w := range workloads() {
		shred, assemble := w.passes(t)
		if in, out := testing.AllocsPerRun(2, shred), testing.AllocsPerRun(2, assemble); in+out > 0 {
			t.Errorf("%s: %v allocations to shred and %v to assemble", w.name, in, out)
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkOrders(b *testing.B) {
	for _, w := range workloads() {
		shred, assemble := w.passes(b)
		for i, pass := range []func(){shred, assemble} {
			b.Run(w.name+[]string{"/shred", "/assemble"}[i], func(b *testing.B) {
				start := cpuTime(b)
				for b.Loop() {
					pass()
				}
				b.ReportMetric(float64(b.N*len(w.payloads))/(cpuTime(b)-start).Seconds(), "rows/cpu-s")
			})
		}
	}
}
