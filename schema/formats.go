package schema

import (
	"errors"

	"github.com/offloader/offloader/schema/internal/avro"
	"github.com/offloader/offloader/schema/internal/layout"
	"github.com/offloader/offloader/schema/internal/primitive"
)

const charsetProperty = "__charset"

var primitives = map[Type]layout.Format{
	None: primitive.Bytes, Bool: primitive.Bool,
	Int8: primitive.Int8, Int16: primitive.Int16, Int32: primitive.Int32, Int64: primitive.Int64,
	Float: primitive.Float, Double: primitive.Double,
	Date: primitive.EpochMillis, Time: primitive.EpochMillis, Timestamp: primitive.EpochMillis,
	Instant: primitive.Instant, LocalDate: primitive.EpochDay, LocalTime: primitive.NanoOfDay,
	LocalDateTime: primitive.LocalDateTime,
}

func compileFormat(info Info) (layout.Format, error) {
	if format, ok := primitives[info.Type]; ok {
		return format, nil
	}
	switch info.Type {
	case String:
		return primitive.Text(info.Properties[charsetProperty]), nil
	case Avro:
		return avro.Compile(info.Definition)
	default:
		return nil, errors.New("this type is not supported: exclude the topic")
	}
}
