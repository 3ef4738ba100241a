package offload_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/offloader/offloader/offload"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	service, err := offload.New(ctx, offload.Config{
		PulsarServiceURL:    "pulsar://localhost:6650",
		PulsarWebServiceURL: "http://localhost:8080",
		StoragePath:         "s3://lake/pulsar",
		Topics:              []string{"shop/*/*"},
		Settings:            map[string]string{"maxCommitInterval": "10s"},
	})
	if err == nil {
		err = errors.Join(service.Run(ctx), service.Close())
	}
	if err != nil {
		log.Print(err)
	}
}

func ExampleService_Messages() {
	ctx := context.Background()
	service, err := offload.New(ctx, offload.Config{StoragePath: "testdata/v1/delta"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = service.Close() }()

	since := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for m, err := range service.Messages(ctx, "shop/eu/orders", offload.Range{Since: since}) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s %s\n", m.Key, m.Value)
	}
	// Output:
	// a {"id":1,"note":null}
	// b {"id":2,"note":null}
	// c {"id":3,"note":"new"}
	// d {"id":4,"note":"tail"}
}

// compressHard writes its topics with Zstandard, and logs how long each table was open.
type compressHard struct{}

func (compressHard) OpenTable(_ context.Context, t *offload.Table) error {
	t.Options.Compression, t.Values["opened"] = "zstd", time.Now()
	return nil
}

func (compressHard) CloseTable(_ context.Context, t *offload.Table, cause error) error {
	log.Print(t.Topic, " was open for ", time.Since(t.Values["opened"].(time.Time)), ": ", cause)
	return nil
}

func ExampleService_Handle() {
	service, err := offload.New(context.Background(), offload.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(service.Handle("shop/eu/orders", compressHard{}))
	fmt.Println(service.Unhandle("shop/eu/orders"), service.Close())
	// Output:
	// <nil>
	// <nil> <nil>
}
