export const HOUR = 3600;
export const DAY = 86_400;

export const isoSeconds = (time: number): string => new Date(time * 1000).toISOString().slice(0, 19);

/** The simulated service's clock, in Unix seconds. It runs with the real one until it is frozen. */
export class Clock {
  private offset = 0;
  private frozenAt?: number;

  now(): number {
    return Math.floor(this.frozenAt ?? Date.now() / 1000 + this.offset);
  }

  /** Stops the clock at `time`. */
  freeze(time = this.now()): void {
    this.frozenAt = time;
  }

  /** Lets the clock run on from `time`. */
  set(time: number): void {
    this.frozenAt = undefined;
    this.offset = time - Date.now() / 1000;
  }

  advance(seconds: number): void {
    if (this.frozenAt === undefined) this.offset += seconds;
    else this.frozenAt += seconds;
  }
}
