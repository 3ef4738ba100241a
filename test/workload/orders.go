package workload

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/hamba/avro/v2"
)

//go:embed orders.avsc
var ordersSchema string

// Order is a record of orders.avsc.
type Order struct {
	OrderID    int64     `avro:"order_id"`
	CustomerID int64     `avro:"customer_id"`
	Time       time.Time `avro:"ts"`
	Status     string    `avro:"status"`
	Country    string    `avro:"country"`
	SKU        string    `avro:"sku"`
	Quantity   int32     `avro:"quantity"`
	Price      float64   `avro:"price"`
	Discount   *float64  `avro:"discount"`
	Note       *string   `avro:"note"`
	TraceID    string    `avro:"trace_id"`
	Address    Address   `avro:"address"`
	Tags       []string  `avro:"tags"`
}

// Address is where an Order goes.
type Address struct {
	Street string `avro:"street"`
	City   string `avro:"city"`
	Zip    string `avro:"zip"`
}

// Orders is the headline workload: Avro records of about 165 bytes, batched
// and keyed by customer. Message i holds OrderAt(i).
func Orders() Workload {
	schema := avro.MustParse(ordersSchema)
	return ordersAs("orders", pulsar.AVRO, ordersSchema, func(o *Order) []byte { return encode(schema, o) })
}

func ordersAs(name string, kind pulsar.SchemaType, schema string, payload func(*Order) []byte) Workload {
	return Workload{Name: name, Type: kind, Schema: schema, Batched: true, Message: func(i int) (string, []byte) {
		order := OrderAt(i)
		return "c" + strconv.FormatInt(order.CustomerID, 10), payload(&order)
	}}
}

const lowerCase, upperCase = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

var (
	statuses  = []string{"NEW", "PAID", "PACKED", "SHIPPED", "RETURNED"}
	words     = vocabulary(2000, lowerCase, 3, 9)
	countries = vocabulary(30, upperCase, 2, 2)
	skus      = vocabulary(5000, upperCase, 12, 12)
	cities    = words[:500]
	tags      = words[500:520]
)

// OrderAt returns the order whose id is i.
func OrderAt(i int) Order {
	const firstMillisecond = 1_700_000_000_000
	r := random(i)
	order := Order{
		OrderID:    int64(i),
		CustomerID: r.Int64N(100_000),
		Time:       time.UnixMilli(firstMillisecond + int64(i)).UTC(),
		Status:     pick(r, statuses),
		Country:    pick(r, countries),
		SKU:        pick(r, skus),
		Quantity:   1 + r.Int32N(9),
		Price:      float64(r.IntN(50_000)) / 100,
		TraceID:    fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()),
		Address: Address{
			Street: fmt.Sprintf("%d %s street", 1+r.IntN(999), pick(r, words)),
			City:   pick(r, cities),
			Zip:    fmt.Sprintf("%05d", r.IntN(100_000)),
		},
		Tags: make([]string, r.IntN(4)),
	}
	for t := range order.Tags {
		order.Tags[t] = pick(r, tags)
	}
	if r.IntN(100) < 30 {
		order.Discount = new(float64(r.IntN(50)) / 100)
	}
	if r.IntN(100) < 50 {
		order.Note = new(prose(r, 40+r.IntN(81)))
	}
	return order
}

func pick(r *rand.Rand, choices []string) string { return choices[r.IntN(len(choices))] }

func prose(r *rand.Rand, length int) string {
	var text strings.Builder
	text.Grow(length + 10)
	for text.Len() < length {
		text.WriteString(pick(r, words))
		text.WriteByte(' ')
	}
	return text.String()[:length]
}

// vocabulary returns distinct random words.
func vocabulary(count int, alphabet string, shortest, longest int) []string {
	r := random(-1)
	var list []string
	for seen := map[string]bool{}; len(list) < count; {
		letters := make([]byte, shortest+r.IntN(longest-shortest+1))
		for i := range letters {
			letters[i] = alphabet[r.IntN(len(alphabet))]
		}
		if word := string(letters); !seen[word] {
			seen[word] = true
			list = append(list, word)
		}
	}
	return list
}
