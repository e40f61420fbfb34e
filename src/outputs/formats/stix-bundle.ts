import { randomUUID } from 'node:crypto';
import type { Facts } from '../../intel/indicator.js';
import { creationTimes } from '../stix-created.js';
import type { ExportFormat } from './format.js';
import { entriesOf, STIX_MEDIA_TYPE, stixObject, type CreatedOf } from './stix.js';

export const stixBundle: ExportFormat = {
  mediaType: STIX_MEDIA_TYPE,
  open({ tlp, now }) {
    const shared = new Set<string>();
    let createdOf: CreatedOf;
    let written = 0;
    function write(facts: Facts): string {
      const entries = entriesOf(facts, tlp).filter(({ id }) => !shared.has(id));
      for (const { id, data } of entries) if (data.type === 'malware' || data.type === 'marking-definition') shared.add(id);
      // STIX forbids an empty `objects` list, so the key is written with the first object.
      return entries
        .map(
          (entry) => `${written++ === 0 ? ',"objects":[' : ','}\n${JSON.stringify(stixObject(entry, createdOf(entry.id), now))}`,
        )
        .join('');
    }
    return {
      head: `{"type":"bundle","id":"bundle--${randomUUID()}"`,
      async prepare(sql, indicators) {
        createdOf = await creationTimes(sql, indicators);
      },
      write,
      withdraw: write,
      tail: () => (written > 0 ? '\n]}\n' : '}\n'),
    };
  },
};
