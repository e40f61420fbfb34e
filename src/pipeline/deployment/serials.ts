// A deployment's id is kept in its object store, in objects with rising serial numbers. The database hands the numbers out,
// so whichever of the two is restored from a backup is seen to be behind the other.
import { randomUUID } from 'node:crypto';
import type { Objects } from '../../backends/objects/objects.js';
import { Failure } from '../../core/failure.js';

export interface Serial {
  id: string;
  /** Zero until the deployment has been registered in a database. */
  number: number;
}

const FOLDER = 'deployment/';
const KEPT = 5;

/** Another process may delete the listed objects while this one is paused, so a disappointing result is read again. */
const READINGS = 3;

const keyOf = (number: number): string => `${FOLDER}${String(number).padStart(12, '0')}.json`;

export class Serials {
  private listed: number[] = [];

  constructor(private readonly objects: Objects) {}

  /** The serial with the highest number, which is expected to be at least `atLeast`. */
  async latest(atLeast = 0): Promise<Serial | undefined> {
    for (let reading = 1; ; reading++) {
      const serial = await this.read();
      if (reading === READINGS || (serial && serial.number >= atLeast)) return serial;
    }
  }

  /** Gives the store a new id, unless another process is first. Resolves to the serial that the store has then. */
  async begin(): Promise<Serial> {
    await this.objects.create(keyOf(0), Buffer.from(JSON.stringify({ id: randomUUID() })));
    const serial = await this.latest();
    if (!serial)
      throw new Failure('unavailable', `An object that was just written to ${this.objects.location} is not listed there`);
    return serial;
  }

  /** Stores a serial, and deletes all but the last few of those that `latest` has seen. */
  async write({ id, number }: Serial): Promise<void> {
    await this.objects.put(keyOf(number), Buffer.from(JSON.stringify({ id })));
    await Promise.all(this.listed.splice(0, this.listed.length - KEPT).map((old) => this.objects.delete(keyOf(old))));
  }

  private async read(): Promise<Serial | undefined> {
    const numbers: number[] = [];
    for await (const { key } of this.objects.list(FOLDER))
      if (/^\d{12}\.json$/.test(key.slice(FOLDER.length))) numbers.push(parseInt(key.slice(FOLDER.length)));
    this.listed = numbers;
    const number = numbers.at(-1);
    const body = number === undefined ? undefined : await this.objects.get(keyOf(number));
    if (number === undefined || !body) return undefined;
    const id = /"id":"([\w-]+)"/.exec(body.toString())?.[1];
    if (id) return { id, number };
    throw new Failure('mismatch', `The object ${keyOf(number)} is damaged`, {
      remedy: 'Copy an earlier object of that folder over it.',
    });
  }
}
