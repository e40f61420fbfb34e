// Adds up the audit's counts and differences, for each source and for each day on which its pages were archived.
import { parseRawKey } from '../../pipeline/publishing/archive.js';
import type { Differences } from './differences.js';

export const AUDIT_COUNTS = [
  'records',
  'postgres',
  'lake',
  'in_flight',
  'retired',
  'dead_letters',
  'gaps',
  'differences',
] as const;

type Counts = Record<(typeof AUDIT_COUNTS)[number], number>;

export interface AuditRow extends Counts {
  source: string;
  day: string;
  /** One sentence for each cause of a difference. */
  details: string[];
}

/** How many things are wrong in one way, with the names of the first few. */
export interface Sample {
  count: number;
  names: string[];
}

const MAX_CAUSES = 100;
const MAX_NAMES = 5;

export const sampleOf = (name: string): Sample => ({ count: 1, names: [name] });

export function addSample(samples: Map<string, Sample>, key: string, { count, names }: Sample): void {
  const before = samples.get(key) ?? { count: 0, names: [] };
  samples.set(key, { count: before.count + count, names: [...before.names, ...names].slice(0, MAX_NAMES) });
}

function describeSample(cause: string, { count, names }: Sample): string {
  return `${names.join(', ')}${count > names.length ? ` and ${count - names.length} more` : ''}: ${cause}`;
}

type Tally = Omit<AuditRow, 'details'> & { causes: Map<string, Sample> };

export class AuditReport {
  /** The first difference of each raw object and lake file that has one. */
  readonly differences: Differences = new Map();
  private readonly tallies = new Map<string, Tally>();
  /** The same tallies by raw key, because parsing the key again for each event would be slow. */
  private readonly byRawKey = new Map<string, Tally>();

  rows(): AuditRow[] {
    const sorted = [...this.tallies].sort(([a], [b]) => (a < b ? -1 : 1));
    return sorted.map(([, { causes, ...row }]) => ({
      ...row,
      details: [...causes].map(([cause, sample]) => describeSample(cause, sample)),
    }));
  }

  addDifference(rawKey: string, cause: string, sample: Sample): void {
    const tally = this.tallyOf(rawKey);
    tally.differences += sample.count;
    if (!this.differences.has(rawKey)) this.differences.set(rawKey, describeSample(cause, sample));
    addSample(tally.causes, tally.causes.has(cause) || tally.causes.size < MAX_CAUSES ? cause : 'other differences', sample);
  }

  /** The running counts of the source and day that `rawKey` belongs to. */
  tallyOf(rawKey: string): Tally {
    const known = this.byRawKey.get(rawKey);
    if (known) return known;
    const { source, day } = parseRawKey(rawKey);
    const zeros = Object.fromEntries(AUDIT_COUNTS.map((name) => [name, 0])) as Counts;
    const tally = this.tallies.get(`${source} ${day}`) ?? { source, day, ...zeros, causes: new Map<string, Sample>() };
    this.tallies.set(`${source} ${day}`, tally);
    this.byRawKey.set(rawKey, tally);
    return tally;
  }
}
