// What `enrich` is measured against.
import { createReadStream, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';

let lines = [];
function flush() {
  writeSync(1, `${lines.join('\n')}\n`);
  lines = [];
}
createInterface({ input: createReadStream(process.argv[2]) })
  .on('line', (line) => lines.push(JSON.stringify(JSON.parse(line))) >= 1000 && flush())
  .on('close', () => lines.length > 0 && flush());
