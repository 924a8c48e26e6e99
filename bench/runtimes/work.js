// Keeps V8's interpreter, compilers, built-ins, regular expressions and collector busy.
const crypto = require("crypto");
const zlib = require("zlib");

function tree(depth) {
  return depth ? { left: tree(depth - 1), right: tree(depth - 1), name: `node ${depth}` } : null;
}

function size(node) {
  return node ? 1 + size(node.left) + size(node.right) : 0;
}

let total = 0;
for (let round = 0; round < 120; round++) {
  const text = JSON.stringify(tree(13));
  const counts = new Map();
  for (const word of text.match(/[a-z]+ \d+/g).sort((a, b) => a.length - b.length))
    counts.set(word, (counts.get(word) ?? 0) + 1);
  total += size(JSON.parse(text)) + counts.size + zlib.gzipSync(text).length;
  total += crypto.createHash("sha256").update(text).digest()[0];
}
console.log(total);
