import { z } from 'zod';

export const faultSchema = z.strictObject({
  /** The fault applies to requests whose path contains this text. */
  path: z.string().default(''),
  /** How many matching requests succeed before the fault starts. */
  after: z.int().min(0).default(0),
  times: z.number().min(1).default(1),
  delay_ms: z.int().min(0).max(600_000).default(0),
  /** An answer to give instead of the real one. */
  status: z.int().min(200).max(599).optional(),
  body: z.string().optional(),
  headers: z.record(z.string(), z.string()).optional(),
  /** `reset` hangs up without an answer, `cut` hangs up halfway through it, and `truncate` sends half as if it were all. */
  damage: z.enum(['reset', 'cut', 'truncate']).optional(),
});

export type Fault = z.infer<typeof faultSchema>;

/** The faults that are to be injected into a server's responses. */
export class Faults {
  /** How many requests have triggered a fault. */
  triggered = 0;
  private planned: Fault[] = [];

  add(fault: z.input<typeof faultSchema>): void {
    this.planned.push(faultSchema.parse(fault));
  }

  clear(): void {
    this.planned = [];
  }

  /** Returns the fault that this request triggers, if any, and counts the request against it. */
  take(path: string): Fault | undefined {
    const due = this.planned.filter((fault) => path.includes(fault.path) && fault.after-- <= 0);
    const [fault] = due;
    if (fault) this.triggered++;
    if (fault && --fault.times <= 0) this.planned = this.planned.filter((other) => other !== fault);
    return fault;
  }
}
