import { parquetMetadata } from 'hyparquet';
import { expect, test } from 'vitest';
import { detections } from '../../src/records/detection.js';
import decode from '../../src/sinks/lake/parquet-reader-thread.js';
import { someDetections } from '../support/events.js';
import { parquetOf } from '../support/lake.js';

/** After the magic number and the page's type, and two bytes long in this file. */
const FIRST_PAGE_SIZE_AT = 7;

test.each([
  ['2 GB', 'feffffff0f'],
  ['a negative size', 'ffffffff01'],
])('a page that claims %s is refused, and a sound file is still read after it', async (_, varint) => {
  const events = someDetections(0, 200).filter(({ record_on }) => record_on < '2026');
  const file = await parquetOf(detections, events);
  const damaged = Buffer.concat([
    file.subarray(0, FIRST_PAGE_SIZE_AT),
    Buffer.from(varint, 'hex'),
    file.subarray(FIRST_PAGE_SIZE_AT + 2),
  ]);
  async function idsIn(body) {
    const metadata = parquetMetadata(new Uint8Array(file).buffer);
    metadata.row_groups[0].columns[0].meta_data.total_compressed_size += BigInt(body.length - file.length);
    return (await decode({ metadata, bytes: new Uint8Array(body).buffer, start: 0, columns: ['event_id'] })).get('event_id');
  }
  await expect(idsIn(damaged)).rejects.toThrow('a page claims to have');
  expect(await idsIn(file)).toEqual(events.map(({ event_id }) => event_id));
});
