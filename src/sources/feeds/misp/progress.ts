// Which versions of a MISP feed's events have been read. The latest timestamp would not tell, because an event that is published today
// keeps the timestamp of its last edit. So the cursor has a digest for each event, and for a large feed one for each group of events.
import { hash } from 'node:crypto';
import { groupBy } from '../../../core/collections.js';

/** With 8 characters for each, the cursor has about 33 kB at most. */
const MAX_DIGESTS = 4096;

export interface ManifestEntry {
  uuid: string;
  timestamp?: number;
}

const digestOf = (text: string): string => hash('md5', text, 'base64url').slice(0, 8);

interface Member extends ManifestEntry {
  digest: string;
}

export class Progress {
  private readonly groups: { digest: string; members: Member[] }[];
  private readonly isLarge: boolean;
  /** The events to read, group by group, so that few groups are partly read at a time. */
  readonly pending = new Set<ManifestEntry>();

  constructor(manifest: ManifestEntry[], cursor: string) {
    const done = new Set(cursor.match(/.{8}/g));
    const all = manifest.map((entry) => ({ ...entry, digest: digestOf(`${entry.uuid} ${entry.timestamp}`) }));
    const byGroup = groupBy(all, ({ uuid }) => parseInt(hash('md5', uuid).slice(0, 6), 16) % MAX_DIGESTS);
    this.isLarge = all.length > MAX_DIGESTS;
    this.groups = [...byGroup.values()].map((members) => {
      const digests = members.map(({ digest }) => digest);
      return { members, digest: digestOf(digests.sort().join()) };
    });
    for (const { digest, members } of this.groups)
      for (const member of members)
        if (member.timestamp === undefined || !(done.has(digest) || done.has(member.digest))) this.pending.add(member);
  }

  get cursor(): string {
    const digests = this.groups.flatMap(({ digest, members }) => {
      const read = members.filter((member) => !this.pending.has(member));
      return this.isLarge && read.length === members.length ? digest : read.map((member) => member.digest);
    });
    return digests.sort().join('');
  }
}
