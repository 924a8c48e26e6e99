// The encodings of the page's data. src/view/page_data.c is the writer.

/**
 * @param {string} base64 a zlib stream
 * @returns {Promise<Uint8Array>}
 */
export async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new DecompressionStream("deflate");
  const writer = stream.writable.getWriter();
  const [unpacked] = await Promise.all([
    new Response(stream.readable).arrayBuffer(),
    writer.write(packed),
    writer.close(),
  ]);
  return new Uint8Array(unpacked);
}

export class ByteReader {
  #bytes;
  #position = 0;
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** Unsigned LEB128, exact up to 2^53. */
  number() {
    let byte = this.#bytes[this.#position++];
    if (byte < 0x80) return byte;
    let value = byte & 0x7f;
    for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.#bytes[this.#position++];
      value += (byte & 0x7f) * scale;
    }
    return value;
  }

  signed() {
    const zigzag = this.number();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }

  flag() {
    return this.number() !== 0;
  }

  text() {
    const length = this.number();
    this.#position += length;
    return this.#decoder.decode(this.#bytes.subarray(this.#position - length, this.#position));
  }

  /**
   * @template T
   * @param {(index: number) => T} readItem
   * @returns {T[]}
   */
  list(readItem) {
    return Array.from({ length: this.number() }, (_, index) => readItem(index));
  }

  /**
   * An index into the values seen so far; one past their end brings a new value.
   * @param {number[]} seen
   */
  familiar(seen) {
    const index = this.number();
    if (index === seen.length) seen.push(this.number());
    return seen[index];
  }
}
