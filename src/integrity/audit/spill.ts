import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { groupBy } from '../../core/collections.js';

const PARTS = 256;
const BUFFERED = 50;

/** Groups items by a key, using temporary files, so that there may be more items than memory holds. */
export class Spill<Item> {
  private readonly directory = mkdtempSync(join(tmpdir(), 'threatweir-'));
  private readonly buffers = Array.from({ length: PARTS }, (): Item[] => []);

  constructor(private readonly keyOf: (item: Item) => string) {}

  add(item: Item): void {
    const part = crc32(this.keyOf(item)) % PARTS;
    const buffer = this.buffers[part] ?? [];
    if (buffer.push(item) >= BUFFERED) appendFileSync(this.fileOf(part), `${JSON.stringify(buffer.splice(0))}\n`);
  }

  /** Yields the groups in parts that fit in memory. Within a group, the items are in the order in which they were added. */
  *parts(): Generator<[Item, ...Item[]][]> {
    for (const [part, buffer] of this.buffers.entries()) {
      const lines = existsSync(this.fileOf(part)) ? readFileSync(this.fileOf(part), 'utf8').trimEnd().split('\n') : [];
      const items = [...lines.flatMap((line) => JSON.parse(line) as Item[]), ...buffer];
      if (items.length > 0) yield [...groupBy(items, this.keyOf).values()] as [Item, ...Item[]][];
    }
  }

  remove(): void {
    rmSync(this.directory, { recursive: true, force: true });
  }

  private fileOf(part: number): string {
    return join(this.directory, String(part));
  }
}
