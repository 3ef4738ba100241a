package archive

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/offloader/offloader/internal/column"
)

// Plain describes a table that has the payload's columns alone, and so cannot give
// its messages back.
type Plain struct {
	PartitionKeys []PartitionKey
}

// String spells the partition keys as offload.conf does.
func (p *Plain) String() string {
	keys := make([]string, len(p.PartitionKeys))
	for i, key := range p.PartitionKeys {
		keys[i] = key.String()
	}
	return cmp.Or(strings.Join(keys, ","), "none")
}

// Derived names the partition columns that are not the payload's own.
func (p *Plain) Derived() (columns []string) {
	for _, key := range p.PartitionKeys {
		if key.Transform != "" {
			columns = append(columns, key.Column())
		}
	}
	return columns
}

// PartitionKey is a column to partition by, or the day or hour of one in UTC.
type PartitionKey struct {
	Source    string
	Transform string // "day", "hour" or empty
}

var transformed = regexp.MustCompile(`(?i)^(day|hour)s?\s*\(\s*([^()]*?)\s*\)$`)

// ParsePartitionKey reads "column", "day(column)" or "hour(column)".
func ParsePartitionKey(text string) (PartitionKey, error) {
	key := PartitionKey{Source: text}
	if match := transformed.FindStringSubmatch(text); match != nil {
		key = PartitionKey{Source: match[2], Transform: strings.ToLower(match[1])}
	}
	if key.Source == "" || strings.ContainsAny(key.Source, "()") {
		return key, fmt.Errorf("%q is not a partition key; write column, day(column) or hour(column)", text)
	}
	return key, nil
}

func (k PartitionKey) String() string {
	if k.Transform == "" {
		return k.Source
	}
	return k.Transform + "(" + k.Source + ")"
}

// Column is the name of the table's partition column.
func (k PartitionKey) Column() string {
	if k.Transform == "" {
		return k.Source
	}
	return k.Source + "_" + k.Transform
}

// Field returns the partition column, given the payload's columns.
func (k PartitionKey) Field(payload column.Schema) (column.Field, error) {
	i := payload.Index(k.Source)
	if i < 0 {
		return column.Field{}, fmt.Errorf("partitionKey names %q, and the top-level columns are %q; choose among those", k.Source, names(payload))
	}
	switch kind := payload[i].Kind; {
	case k.Transform == "" && (kind == column.String || kind == column.Int32 || kind == column.Int64 || kind == column.Date):
		return payload[i], nil
	case k.Transform == "day" && (kind == column.Timestamp || kind == column.Date):
		return column.Field{Name: k.Column(), Type: column.Of(column.Date)}, nil
	case k.Transform == "hour" && kind == column.Timestamp:
		return column.Field{Name: k.Column(), Type: text}, nil
	default:
		return column.Field{}, fmt.Errorf("partitionKey has %s, and that column is a %s; "+
			"use a string, int, long or date, or day() or hour() of a timestamp", k, payload[i].Type)
	}
}

// AppendValue appends as text the key's value in the next row of its source
// column. Null, and a time outside the years 1 to 9999, are empty.
func (k PartitionKey) AppendValue(dst []byte, source *column.Cursor) []byte {
	kind := source.Kind()
	if kind == column.String {
		value, _ := source.Bytes()
		return append(dst, value...)
	}
	word, ok := source.Word()
	if !ok {
		return dst
	}
	t := time.UnixMicro(word).UTC()
	switch kind {
	case column.Int32, column.Int64:
		return strconv.AppendInt(dst, word, 10)
	case column.Date:
		t = time.Unix(word*24*60*60, 0).UTC()
	}
	switch {
	case t.Year() < 1 || t.Year() > 9999:
		return dst
	case k.Transform == "hour":
		return t.AppendFormat(dst, "2006-01-02-15")
	default:
		return t.AppendFormat(dst, time.DateOnly)
	}
}

// PartitionFolder is where we put the files of a plain table that have these
// values of its keys.
func (a Archive) PartitionFolder(values []string) string {
	folder := a.TableRoot()
	for i, key := range a.Plain.PartitionKeys {
		value := "__HIVE_DEFAULT_PARTITION__"
		if values[i] != "" {
			value = folderName(values[i])
		}
		folder += "/" + folderName(key.Column()) + "=" + value
	}
	return folder
}
