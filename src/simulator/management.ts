// The company's users, licences, limits and alerts.
import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { isoSeconds, type Clock } from './clock.js';
import { bodyOf, json, readCount, HttpError, route, type Call, type Route } from './protocol.js';

const strain = z.enum(['PRODUCTS', 'BUNDLE']);
const userFields = z.strictObject({ email_addresses: z.array(z.string()), description: z.string(), enabled: z.boolean() });
const newUser = userFields.extend({ username: z.string().regex(/^(?!.*(test|demo|temp|trial))[a-z\d]([a-z\d/]*[a-z\d])?$/i) });
const limitFields = z.strictObject({
  usernames: z.array(z.string()),
  is_unlimited: z.boolean().optional(),
  limit: z.int().optional(),
});
const newLimit = limitFields.extend({ strain, license_id: z.int() });
const alert = z.strictObject({
  product_id: z.string(),
  emails: z.array(z.string()),
  thresholds: z.array(z.int().min(1).max(100)),
  enabled: z.boolean(),
});

interface Stamped {
  created_at: string;
  updated_at: string | null;
}
type User = z.infer<typeof newUser> & Stamped;
type Limit = z.infer<typeof newLimit> & Stamped & { id: number };
type Licence = { strain: z.infer<typeof strain>; id: number } & Record<string, unknown>;

const LARGEST_PAGE = 40;

function orNotFound<T>(thing: T | undefined): T {
  if (thing === undefined) throw new HttpError(404, 'not found');
  return thing;
}

export class Management {
  readonly users = new Map<string, User>();
  readonly licences: Licence[] = [];
  readonly limits = new Map<number, Limit>();
  readonly alerts = new Map<string, z.infer<typeof alert>>();
  /** Every password that this API has issued. */
  readonly passwords: string[] = [];
  /** Whether the caller is an administrator. If not, it may read only its own usage. */
  administrator = true;
  readonly routes: Route[];
  private lastLimit = 0;

  constructor(
    private readonly clock: Clock,
    private readonly envelope: string,
    readonly caller: string,
  ) {
    this.users.set(caller, {
      username: caller,
      email_addresses: ['pipeline@example.com'],
      description: '',
      enabled: true,
      ...this.stamp(0),
    });
    const limits = (wanted: (limit: Limit) => boolean, call: Call): object =>
      this.page('limits', [...this.limits.values()].filter(wanted), call);
    this.routes = [
      this.route('GET', 'management/companies', () => ({ name: 'example', user_count: this.users.size })),
      this.route('GET', 'management/users', (call) => this.page('users', [...this.users.values()], call)),
      this.route('POST', 'management/users', (call) => this.createUser(call)),
      this.route('GET', 'management/users/([^/]+)', (call) => this.userOf(call)),
      this.route('PUT', 'management/users/([^/]+)', (call) => this.change(this.userOf(call), bodyOf(call, userFields.partial()))),
      this.route('PUT', 'management/users/([^/]+)/password-reset', (call) => {
        return this.userOf(call) && { password: this.issuePassword() };
      }),
      this.route('GET', 'management/users/([^/]+)/limits', (call) =>
        limits(({ usernames }) => usernames.includes(this.userOf(call).username), call),
      ),
      this.route('GET', 'management/licenses', (call) => this.page('licenses', this.licences, call)),
      this.route('GET', 'management/licenses/(\\w+/\\d+)/limits', (call) =>
        limits((limit) => `${limit.strain}/${limit.license_id}` === call.parts[0], call),
      ),
      this.route('POST', 'management/limits', (call) => this.addLimit(bodyOf(call, newLimit))),
      this.route('PUT', 'management/limits/(\\d+)', (call) => this.changeLimit(call)),
      this.route('DELETE', 'management/limits/(\\d+)', (call) => void this.limits.delete(this.limitOf(call).id)),
      this.route('GET', 'alerts', () => ({ alerts: [...this.alerts.values()] })),
      this.route('POST', 'alert', (call) => {
        const given = orNotFound(bodyOf(call, z.record(z.string(), z.object({ alert })))[envelope]).alert;
        this.alerts.set(given.product_id, given);
      }),
    ];
  }

  addUser(name: string, fields: Partial<User> = {}): User {
    const user = {
      email_addresses: [`${name}@example.com`],
      description: 'Made up',
      enabled: true,
      ...this.stamp(0),
      ...fields,
      username: `u/example/${name}`,
    };
    if (this.users.has(user.username)) throw new HttpError(409, 'that user exists');
    this.users.set(user.username, user);
    return user;
  }

  addLicence(licence: Licence): void {
    this.licences.push({ type: 'ACTIVE', is_unlimited: false, available_limit: licence.limit, ...this.stamp(0), ...licence });
  }

  addLimit(fields: z.infer<typeof newLimit>): Limit {
    orNotFound(this.licences.find(({ strain, id }) => strain === fields.strain && id === fields.license_id));
    if (fields.is_unlimited && fields.limit !== undefined) throw new HttpError(400, 'is_unlimited and limit exclude each other');
    const limit = { id: ++this.lastLimit, is_unlimited: false, ...fields, ...this.stamp(0) };
    this.limits.set(limit.id, limit);
    return limit;
  }

  requireAdministrator(): void {
    if (!this.administrator) throw new HttpError(403, 'forbidden');
  }

  private route(method: string, path: string, act: (call: Call) => object | void): Route {
    return route(method, `/api/customer_usage/v1/${path}`, (call) => {
      this.requireAdministrator();
      const content = act(call);
      return content ? json({ [this.envelope]: content }) : { status: method === 'DELETE' ? 204 : 200, body: '' };
    });
  }

  private page(field: string, all: object[], { query }: Call): object {
    const [page, size] = [readCount(query, 'page', 1), Math.min(LARGEST_PAGE, readCount(query, 'size', 10))];
    const total_pages = Math.ceil(all.length / size);
    const link = (to: number): string | null => (to >= 1 && to <= total_pages ? `?page=${to}&size=${size}` : null);
    return {
      page: { current_page: page, next: link(page + 1), previous: link(page - 1), total_pages, total_records: all.length },
      [field]: all.slice((page - 1) * size, page * size),
    };
  }

  /** Returns creation timestamps. Initial data passes 0 and is dated 2020, so that it looks the same in every run. */
  private stamp(time: number): Stamped {
    return { created_at: `${isoSeconds(Math.max(time, 1_577_836_800))}+0000`, updated_at: null };
  }

  private change<T extends Stamped>(thing: T, fields: object): T {
    return Object.assign(thing, fields, { updated_at: this.stamp(this.clock.now()).created_at });
  }

  private userOf({ parts: [encoded = ''] }: Call): User {
    return orNotFound(this.users.get(Buffer.from(encoded, 'base64').toString()));
  }

  private limitOf({ parts: [id] }: Call): Limit {
    return orNotFound(this.limits.get(Number(id)));
  }

  private createUser(call: Call): object {
    const fields = bodyOf(call, newUser);
    return { ...this.addUser(fields.username, { ...fields, ...this.stamp(this.clock.now()) }), password: this.issuePassword() };
  }

  private changeLimit(call: Call): Limit {
    const fields = bodyOf(call, limitFields.partial());
    return this.change(this.limitOf(call), fields.is_unlimited ? { ...fields, limit: undefined } : fields);
  }

  private issuePassword(): string {
    const password = `made-up-${randomBytes(9).toString('hex')}`;
    this.passwords.push(password);
    return password;
  }
}
