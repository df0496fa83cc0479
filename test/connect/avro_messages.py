"""Avro in the registry's framing, by Apache's own Python library."""

import io
import json
import warnings

import avro.io
import avro.schema


def _parse(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about logical types that the library does not know
        return avro.schema.parse(text)


def writer(registry, subject, schema, registered=None):
    """Registers the schema, and returns a function that encodes a value."""
    number = registry.add(subject, registered or {"schema": json.dumps(schema)})
    datum_writer = avro.io.DatumWriter(_parse(json.dumps(schema)))

    def encode(value):
        output = io.BytesIO()
        datum_writer.write(value, avro.io.BinaryEncoder(output))
        return b"\0" + number.to_bytes(4, "big") + output.getvalue()

    return encode


def read(registry, message):
    entry = registry.entries[f"/schemas/ids/{int.from_bytes(message[:5], 'big')}"]
    return avro.io.DatumReader(_parse(entry["schema"])).read(
        avro.io.BinaryDecoder(io.BytesIO(message[5:])))


def record(name, **fields):
    return {"type": "record", "name": name,
            "fields": [{"name": field, "type": type_} for field, type_ in fields.items()]}
