package main

import "github.com/offloader/offloader/test/workload"

// formats compares the same orders as Avro, Protobuf and JSON.
func formats(b *bench) error {
	var results []result
	for _, w := range []workload.Workload{workload.Orders(), workload.ProtobufOrders(), workload.JSONOrders()} {
		r, err := b.offloadWorkload(w, b.messages)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	if err := printResults("offloader on orders in three encodings.", results...); err != nil {
		return err
	}
	printAtLeast("Protobuf's rows per CPU-second, over Avro's", results[1].rate()/results[0].rate(), 0.6)
	printAtLeast("JSON's rows per CPU-second, over Avro's", results[2].rate()/results[0].rate(), 0.4)
	return nil
}
