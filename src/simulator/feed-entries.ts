// The content of the simulated family feeds.
import { Dice } from './dice.js';

const HOUR = 3600;
const DAY = 86_400;

export interface Entry {
  recordOn: number;
  /** Its place among the entries of its second. */
  serial: number;
  visibleAt: number;
  /** Served in place of the made-up values. */
  fields?: Record<string, unknown>;
}

export interface Addition {
  count?: number;
  /** Seconds after its `record_on` at which an entry first shows. */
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

  add(recordOn: number, { count = 1, lateBy = 0, fields }: Addition = {}): void {
    const end = this.indexOf(recordOn + 1);
    const first = end - this.indexOf(recordOn);
    for (let added = 0; added < count; added++) {
      this.entries.splice(end + added, 0, { recordOn, serial: first + added, visibleAt: recordOn + lateBy, fields });
    }
  }

  /** Spreads `count` entries over a range, in bursts that share a second, so that ties fall across page boundaries. */
  scatter(count: number, from: number, to: number, maxLateBy = 0): void {
    const dice = new Dice(this.seed, this.name, from);
    const bursts: { second: number; count: number }[] = [];
    for (let left = count; left > 0; left -= bursts.at(-1)?.count ?? 0) {
      bursts.push({ second: dice.between(from, to), count: Math.min(left, dice.chance(0.1) ? dice.between(2, 40) : 1) });
    }
    for (const { second, count } of bursts.sort((a, b) => a.second - b.second))
      this.add(second, { count, lateBy: dice.between(0, maxLateBy) });
  }

  /** Keeps entries coming as the clock runs. An hour has the same ones whenever the simulator is started. */
  keepFlowing(perHour: number, since: number): void {
    this.flow = { perHour, nextHour: Math.floor(since / HOUR) * HOUR };
  }

  /** The entries from the second `from` on that show at the time `now`. */
  *visible(from: number, now: number): Generator<Entry> {
    for (const { flow } = this; flow && flow.nextHour <= now; flow.nextHour += HOUR) {
      const busyness = 0.2 + 1.6 * new Dice(this.seed, this.name, Math.floor(flow.nextHour / DAY)).fraction();
      this.scatter(Math.round(flow.perHour * busyness), flow.nextHour, flow.nextHour + HOUR - 1, 30);
    }
    for (let index = this.indexOf(from), entry; (entry = this.entries[index]) && entry.recordOn <= now; index++) {
      if (entry.visibleAt <= now) yield entry;
    }
  }

  render({ recordOn, serial, fields }: Entry): Record<string, unknown> {
    const dice = new Dice(this.seed, this.name, recordOn, serial);
    const sha1 = dice.hash('sha1');
    const firstSeen = recordOn - dice.between(0, 30 * DAY);
    const isCve = this.name.startsWith('CVE-');
    return {
      sha1,
      ...(dice.chance(0.97) && { sha256: dice.hash('sha256'), md5: dice.hash('md5') }),
      record_on: recordOn,
      family_name: this.name,
      priority: dice.between(1, 5),
      sample_available: dice.chance(0.8),
      sample_size: dice.between(2000, 8_000_000),
      sample_type: isCve
        ? 'Document/None/RTF'
        : dice.pick(['PE/Exe', 'PE+/Exe', 'PE/Dll', 'Text/PowerShell', 'ELF64 Little/Exe']),
      container_hash: dice.chance(0.85) ? sha1 : dice.hash('sha1', 'container'),
      first_seen_on: firstSeen,
      last_seen_on: dice.between(firstSeen, recordOn),
      tags: dice.chance(0.4) ? { actors: [dice.pick(['Imaginary Ibis', 'Pretend Panther', 'Fictional Ferret'])] } : {},
      ...fields,
    };
  }

  /** Where the entries of `second` begin. */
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
