// Prints the types and rows of the Arrow data on standard input, as Apache's JavaScript library
// reads them. Numbers are printed as they are stored: its accessors round times to milliseconds.
const { DataType, tableFromIPC } = require("apache-arrow");

function plain(vector, index) {
  const type = vector.type;
  if (!vector.isValid(index)) return null;
  const value = DataType.isTimestamp(type) || DataType.isDate(type)
    ? vector.slice(index, index + 1).data[0].values[0] : vector.get(index);
  if (DataType.isList(type)) return Array.from({ length: value.length }, (_, i) => plain(value, i));
  if (DataType.isStruct(type)) return type.children.map((_, i) => plain(vector.getChildAt(i), index));
  if (DataType.isDecimal(type)) {
    const bits = value.reduceRight((sum, word) => (sum << 32n) | BigInt(word), 0n);
    return `${BigInt.asIntN(type.bitWidth, bits)}e-${type.scale}`;
  }
  return ArrayBuffer.isView(value) ? Array.from(value) : String(value);
}

const table = tableFromIPC(require("fs").readFileSync(0));
const columns = table.schema.fields.map((_, i) => table.getChildAt(i));
console.log(JSON.stringify({
  types: Object.fromEntries(table.schema.fields.map((field) => [field.name, String(field.type)])),
  rows: Array.from({ length: table.numRows }, (_, i) => columns.map((column) => plain(column, i))),
}));
