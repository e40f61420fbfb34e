import { hash } from 'node:crypto';

/** A random generator that is seeded by its labels, so that the same simulated item looks the same in every run. */
export class SeededRandom {
  private readonly label: string;
  private state: number;

  constructor(...labels: (string | number)[]) {
    this.label = labels.join('/');
    this.state = hash('md5', this.label, 'buffer').readUInt32BE();
  }

  /** Returns a number from 0 up to, but not including, 1. It uses the high bits of a linear congruential generator. */
  fraction(): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0;
    return this.state / 2 ** 32;
  }

  /** Returns an integer from `low` to `high`, both included. */
  between(low: number, high: number): number {
    return low + Math.floor(this.fraction() * (high - low + 1));
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  pick<T>(choices: readonly [T, ...T[]]): T {
    return choices[this.between(0, choices.length - 1)] ?? choices[0];
  }

  /** The hash of a file that does not exist. */
  hash(algorithm: 'md5' | 'sha1' | 'sha256', file = ''): string {
    return hash(algorithm, `simulated/${this.label}/${file}`);
  }
}
