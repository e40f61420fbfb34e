import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { groupBy } from '../core/collections.js';

const PARTS = 256;
const BUFFERED = 500;

/** Groups more items by their first member than memory would hold, by way of temporary files. */
export class Spill<Item extends [string, ...unknown[]]> {
  private readonly directory = mkdtempSync(join(tmpdir(), 'threatweir-'));
  private readonly buffers = Array.from({ length: PARTS }, (): Item[] => []);

  add(item: Item): void {
    const part = crc32(item[0]) % PARTS;
    const buffer = this.buffers[part] ?? [];
    if (buffer.push(item) >= BUFFERED) appendFileSync(this.fileOf(part), `${JSON.stringify(buffer.splice(0))}\n`);
  }

  /** A part of the groups at a time. Within a group the items are in the order in which they were added. */
  *parts(): Generator<Map<string, Item[]>> {
    for (const [part, buffer] of this.buffers.entries()) {
      const lines = existsSync(this.fileOf(part)) ? readFileSync(this.fileOf(part), 'utf8').trimEnd().split('\n') : [];
      yield groupBy([...lines.flatMap((line) => JSON.parse(line) as Item[]), ...buffer], ([key]) => key);
    }
  }

  remove(): void {
    rmSync(this.directory, { recursive: true, force: true });
  }

  private fileOf(part: number): string {
    return join(this.directory, String(part));
  }
}
