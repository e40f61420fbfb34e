import type { Indicator } from '../../intel/indicator.js';
import type { Line } from '../formats/format.js';

interface Ranked {
  text: string;
  /** A later one is newer. No two indicators have the same. */
  age: string;
  /** Its place among its indicator's lines. */
  place: number;
}

const newestFirst = (a: Ranked, b: Ranked): number => (a.age === b.age ? a.place - b.place : a.age < b.age ? 1 : -1);

/** Keeps the lines of the indicators that were seen last, and holds no more than twice `limit` of them at a time. */
export class NewestLines {
  isCut = false;
  private kept = new Map<string, Ranked>();

  constructor(private readonly limit: number) {}

  add({ last_seen, first_seen, id }: Indicator, lines: Line[]): void {
    const age = `${last_seen} ${first_seen} ${id}`;
    for (const [place, { text, key = text }] of lines.entries()) {
      const [line, same] = [{ text, age, place }, this.kept.get(key)];
      if (!same || newestFirst(line, same) < 0) this.kept.set(key, line);
      if (this.kept.size >= 2 * this.limit) this.trim();
    }
  }

  /** The newest first. */
  lines(): Line[] {
    this.trim();
    return [...this.kept.values()];
  }

  private trim(): void {
    this.isCut ||= this.kept.size > this.limit;
    this.kept = new Map([...this.kept].sort(([, a], [, b]) => newestFirst(a, b)).slice(0, this.limit));
  }
}
