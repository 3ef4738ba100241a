package workload

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/hamba/avro/v2"
)

func TestAMessageDependsOnlyOnItsNumber(t *testing.T) {
	for _, create := range []func() Workload{Orders, UnbatchedOrders, JSONOrders, ProtobufOrders, Wide, Opaque} {
		w := create()
		key, payload := w.Message(7)
		if _, next := w.Message(8); bytes.Equal(payload, next) {
			t.Errorf("%s: messages 7 and 8 are equal", w.Name)
		}
		if keyAgain, again := create().Message(7); key != keyAgain || !bytes.Equal(payload, again) {
			t.Errorf("%s: message 7 changed", w.Name)
		}
	}
}

func TestARepeatingWorkloadStartsAgainAfterItsPeriod(t *testing.T) {
	wantKey, want := Orders().Message(2)
	if key, payload := Orders().Repeating(5).Message(12); key != wantKey || !bytes.Equal(payload, want) {
		t.Errorf("message 12 is %s %q, want %s %q", key, payload, wantKey, want)
	}
}

func TestOrdersHaveTheStatedShape(t *testing.T) {
	const count = 20_000
	w := Orders()
	schema := avro.MustParse(w.Schema)
	var size, notes, discounts float64
	traces, countriesSeen := map[string]bool{}, map[string]bool{}
	for i := range count {
		_, payload := w.Message(i)
		order := Order{Tags: []string{}}
		if err := avro.Unmarshal(schema, payload, &order); err != nil || !reflect.DeepEqual(order, OrderAt(i)) {
			t.Fatalf("message %d holds %+v (%v), want %+v", i, order, err, OrderAt(i))
		}
		size += float64(len(payload))
		traces[order.TraceID], countriesSeen[order.Country] = true, true
		if order.Note != nil {
			notes++
		}
		if order.Discount != nil {
			discounts++
		}
	}
	for name, figure := range map[string]struct{ got, want float64 }{
		"bytes per order":       {size / count, 165},
		"share with a note":     {notes / count, 0.5},
		"share with a discount": {discounts / count, 0.3},
		"trace ids":             {float64(len(traces)), count},
		"countries":             {float64(len(countriesSeen)), 30},
	} {
		if math.Abs(figure.got/figure.want-1) > 0.05 {
			t.Errorf("%s: %v, want about %v", name, figure.got, figure.want)
		}
	}
}
