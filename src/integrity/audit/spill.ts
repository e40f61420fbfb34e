import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { groupBy } from '../../core/collections.js';
import type { Copies, Copy } from './copy.js';

const PARTS = 256;
const BUFFER_BYTES = 32_768;

/** Where a record has each number. Its checksums, its id and its snapshot follow them. */
const AT = { batch: 0, rawKey: 4, idBytes: 8, snapshotBytes: 12, keptUntil: 16, end: 24 };

/** What is the same for all the copies that were added together. */
type Batch = Pick<Copies, 'kind' | 'place' | 'file' | 'rawKeys'> & { checksumBytes: number };

/** Brings together the copies of each event. It uses temporary files, so that there may be more copies than memory holds. */
export class Spill {
  private readonly buffers = Array.from({ length: PARTS }, () => ({ bytes: Buffer.alloc(0), used: 0 }));
  private readonly batches: Batch[] = [];
  /** So that the batches share one string for a key. */
  private readonly rawKeys = new Map<string, string>();

  constructor(private readonly directory: string) {}

  add({ kind, place, file, ids, rawKeyIndexes, checksums, keptUntil, snapshots, ...copies }: Copies): void {
    if (ids.length === 0) return;
    const checksumBytes = checksums.length / ids.length;
    const rawKeys = copies.rawKeys.map((key) => this.rawKeys.get(key) ?? (this.rawKeys.set(key, key), key));
    const batch = this.batches.push({ kind, place, file, rawKeys, checksumBytes }) - 1;
    ids.forEach((id, index) => {
      const snapshot = snapshots?.[index] ?? '';
      // A character takes at most three bytes.
      const buffer = this.bufferWithRoom(crc32(id) % PARTS, AT.end + checksumBytes + 3 * (id.length + snapshot.length));
      const { bytes, used: start } = buffer;
      const idAt = start + AT.end + checksumBytes;
      const idBytes = bytes.write(id, idAt);
      const snapshotBytes = snapshot ? bytes.write(snapshot, idAt + idBytes) : 0;
      bytes.writeUInt32LE(batch, start + AT.batch);
      bytes.writeUInt32LE(rawKeyIndexes[index] ?? 0, start + AT.rawKey);
      bytes.writeUInt32LE(idBytes, start + AT.idBytes);
      bytes.writeUInt32LE(snapshotBytes, start + AT.snapshotBytes);
      bytes.writeDoubleLE(keptUntil?.[index] ?? Infinity, start + AT.keptUntil);
      bytes.set(checksums.subarray(index * checksumBytes, (index + 1) * checksumBytes), start + AT.end);
      buffer.used = idAt + idBytes + snapshotBytes;
    });
  }

  /** Yields the copies by kind and by id, in parts that fit in memory. An event's copies are in the order in which they were added. */
  *parts(): Generator<[kind: string, copies: Map<string, Copy[]>]> {
    for (const [part, buffer] of this.buffers.entries()) {
      const spilled = existsSync(this.fileOf(part)) ? [readFileSync(this.fileOf(part))] : [];
      const copies = [...spilled, buffer.bytes.subarray(0, buffer.used)].flatMap((bytes) => this.copiesIn(bytes));
      for (const [kind, own] of groupBy(copies, (copy) => copy.kind)) yield [kind, groupBy(own, ({ id }) => id)];
    }
  }

  private bufferWithRoom(part: number, room: number): { bytes: Buffer; used: number } {
    const buffer = this.buffers[part] as { bytes: Buffer; used: number };
    if (buffer.used + room <= buffer.bytes.length) return buffer;
    if (buffer.used > 0) appendFileSync(this.fileOf(part), buffer.bytes.subarray(0, buffer.used));
    if (room > buffer.bytes.length) buffer.bytes = Buffer.allocUnsafe(Math.max(room, BUFFER_BYTES));
    buffer.used = 0;
    return buffer;
  }

  private copiesIn(bytes: Buffer): Copy[] {
    const copies: Copy[] = [];
    for (let start = 0, end; start < bytes.length; start = end) {
      const { kind, place, file, rawKeys, checksumBytes } = this.batches[bytes.readUInt32LE(start + AT.batch)] as Batch;
      const idAt = start + AT.end + checksumBytes;
      const snapshotAt = idAt + bytes.readUInt32LE(start + AT.idBytes);
      end = snapshotAt + bytes.readUInt32LE(start + AT.snapshotBytes);
      copies.push({
        kind,
        place,
        file,
        id: bytes.toString('utf8', idAt, snapshotAt),
        rawKey: rawKeys[bytes.readUInt32LE(start + AT.rawKey)] ?? '',
        checksums: bytes.toString('latin1', start + AT.end, idAt),
        keptUntil: bytes.readDoubleLE(start + AT.keptUntil),
        snapshot: bytes.toString('utf8', snapshotAt, end),
      });
    }
    return copies;
  }

  private fileOf(part: number): string {
    return join(this.directory, String(part));
  }
}
