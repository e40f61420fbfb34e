import { hash } from 'node:crypto';

/** Random choices that depend on nothing but their labels, so that the same thing looks the same in every run. */
export class Dice {
  private readonly label: string;
  private state: number;

  constructor(...labels: (string | number)[]) {
    this.label = labels.join('/');
    this.state = hash('md5', this.label, 'buffer').readUInt32BE();
  }

  /** From 0 up to, but not including, 1. A linear congruential generator, of which the high bits are used. */
  fraction(): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0;
    return this.state / 2 ** 32;
  }

  /** Both ends included. */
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
