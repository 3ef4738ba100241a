//go:build e2e

package schema_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/offloader/offloader/schema"
	"github.com/offloader/offloader/test/testbed"
)

func TestWhatTheJavaClientEncodesIsReadRightAndExact(t *testing.T) {
	java := exec.Command("java", "-cp", must(testbed.CompileJava(testbed.Root("schema", "testdata", "samples"))), "Samples")
	java.Stderr = os.Stderr
	var samples map[string]struct {
		Type       string
		Definition []byte
		Properties map[string]string
		Payloads   [][]byte
	}
	if err := json.Unmarshal(must(java.Output()), &samples); err != nil {
		t.Fatal(err)
	}
	const plain = `{amount:1.50 blob:0x01020304 colour:GREEN counts:[a=1] id:9223372036854775807 points:[{y:2}] text:é😀"</}`
	for name, first := range map[string]string{
		"avro": plain,
		"json": plain,
		"odd json": `{anything:{"a":[1]} before:1969-12-31T23:59:58.25Z date:2023-11-14T22:13:20.123Z day:2024-01-02 ` +
			`letter:x names:[1=a] time:3723004000 wall:2024-01-02T03:04:00Z zero:1970-01-01T00:00:00Z}`,
		"json numbers": "{narrow:0 text:\x00 wide:0}",
		"protobuf":     "{kind:8 cardinality:0 number:-1 name:f type_url: oneof_index:0 packed:false options:[0x0a016f] json_name: default_value:}",
		"native": "{kind:TYPE_BOOL cardinality:CARDINALITY_UNKNOWN number:-1 name:f type_url: oneof_index:0 packed:false " +
			"options:[{name:o}] json_name: default_value:}",
		"pair":       "{key:1 value:{y:2}}",
		"utf-16":     "{value:é😀}",
		"instant":    "{value:1969-12-31T23:59:58.25Z}",
		"wall clock": "{value:1969-01-02T03:04:00Z}",
	} {
		sample := samples[name]
		info := schema.Info{Definition: sample.Definition, Properties: sample.Properties}
		for info.Type < schema.ProtobufNative && info.Type.String() != sample.Type {
			info.Type++
		}
		b := newBench(adapt(info, string(sample.Payloads[0])))
		for i, payload := range sample.Payloads {
			if row, exact, err := b.shred(t, nil, payload); !exact || i == 0 && row != first {
				t.Errorf("%s: %q gave %s, exact %t, %v", name, payload, row, exact, err)
			}
		}
	}
}
