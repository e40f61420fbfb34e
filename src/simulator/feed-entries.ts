// The content of the simulated family feeds.
import { DAY, HOUR } from './clock.js';
import { SeededRandom } from './seeded-random.js';

export interface Entry {
  recordOn: number;
  /** The entry's index among the entries of the same second. */
  serial: number;
  visibleAt: number;
  /** Fields that override the generated values. */
  fields?: Record<string, unknown>;
}

export interface AddOptions {
  count?: number;
  /** How many seconds after its `record_on` an entry becomes visible. */
  lateBy?: number;
  fields?: Record<string, unknown>;
}

/** The entries of one family, in the order in which they were recorded. */
export class Family {
  private readonly entries: Entry[] = [];
  private flow?: { perHour: number; nextHour: number };

  constructor(
    readonly name: string,
    private readonly seed: number,
  ) {}

  add(recordOn: number, { count = 1, lateBy = 0, fields }: AddOptions = {}): void {
    const end = this.indexOf(recordOn + 1);
    const first = end - this.indexOf(recordOn);
    for (let added = 0; added < count; added++) {
      this.entries.splice(end + added, 0, { recordOn, serial: first + added, visibleAt: recordOn + lateBy, fields });
    }
  }

  /**
   * Spreads `count` entries over a range, in bursts that share a second, so that ties fall across page boundaries.
   * The bursts do not depend on when the range begins, so a test meets the same ones in every run.
   */
  scatter(count: number, from: number, to: number, maxLateBy = 0): void {
    this.addBursts(new SeededRandom(this.seed, this.name, count, to - from), count, from, to, maxLateBy);
  }

  /** Generates entries as the clock runs. A given hour has the same entries whenever the simulator is started. */
  keepFlowing(perHour: number, since: number): void {
    this.flow = { perHour, nextHour: Math.floor(since / HOUR) * HOUR };
  }

  /** Yields the entries from the second `from` on that are visible at the time `now`. */
  *visible(from: number, now: number): Generator<Entry> {
    for (const { flow } = this; flow && flow.nextHour <= now; flow.nextHour += HOUR) {
      const busyness = 0.2 + 1.6 * new SeededRandom(this.seed, this.name, Math.floor(flow.nextHour / DAY)).fraction();
      const random = new SeededRandom(this.seed, this.name, flow.nextHour);
      this.addBursts(random, Math.round(flow.perHour * busyness), flow.nextHour, flow.nextHour + HOUR - 1, 30);
    }
    for (let index = this.indexOf(from), entry; (entry = this.entries[index]) && entry.recordOn <= now; index++) {
      if (entry.visibleAt <= now) yield entry;
    }
  }

  /** The first `count` visible entries from the entry `serial` of the second `from` on, and the entry that follows them. */
  page(from: number, now: number, count: number, serial = 0): { entries: Entry[]; next?: Entry } {
    const entries: Entry[] = [];
    for (const entry of this.visible(from, now)) {
      if (entry.recordOn === from && entry.serial < serial) continue;
      if (entries.length === count) return { entries, next: entry };
      entries.push(entry);
    }
    return { entries };
  }

  render({ recordOn, serial, fields }: Entry): Record<string, unknown> {
    const random = new SeededRandom(this.seed, this.name, recordOn, serial);
    const sha1 = random.hash('sha1');
    const firstSeen = recordOn - random.between(0, 30 * DAY);
    const isCve = this.name.startsWith('CVE-');
    return {
      sha1,
      ...(random.chance(0.97) && { sha256: random.hash('sha256'), md5: random.hash('md5') }),
      record_on: recordOn,
      family_name: this.name,
      priority: random.between(1, 5),
      sample_available: random.chance(0.8),
      sample_size: random.between(2000, 8_000_000),
      sample_type: isCve
        ? 'Document/None/RTF'
        : random.pick(['PE/Exe', 'PE+/Exe', 'PE/Dll', 'Text/PowerShell', 'ELF64 Little/Exe']),
      container_hash: random.chance(0.85) ? sha1 : random.hash('sha1', 'container'),
      first_seen_on: firstSeen,
      last_seen_on: random.between(firstSeen, recordOn),
      tags: random.chance(0.4) ? { actors: [random.pick(['Imaginary Ibis', 'Pretend Panther', 'Fictional Ferret'])] } : {},
      ...fields,
    };
  }

  private addBursts(random: SeededRandom, count: number, from: number, to: number, maxLateBy: number): void {
    const bursts: { second: number; count: number }[] = [];
    for (let left = count; left > 0; left -= bursts.at(-1)?.count ?? 0) {
      bursts.push({ second: random.between(from, to), count: Math.min(left, random.chance(0.1) ? random.between(2, 40) : 1) });
    }
    for (const { second, count } of bursts.sort((a, b) => a.second - b.second))
      this.add(second, { count, lateBy: random.between(0, maxLateBy) });
  }

  /** The index of the first entry at or after `second`. */
  private indexOf(second: number): number {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.entries[middle]?.recordOn ?? Infinity) < second) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
