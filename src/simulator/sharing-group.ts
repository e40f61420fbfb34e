import type { Clock } from './clock.js';
import { ListFeed } from './list-feed.js';
import { MispFeed } from './misp-feed.js';
import { HttpError, type Route } from './protocol.js';
import { SimulatedServer } from './server.js';
import { TaxiiFeed } from './taxii-feed.js';

interface SimulatedFeed {
  /** Its `type` in the config, and the path of its `url`. */
  type: string;
  path: string;
  routes: Route[];
}

/** A host apart from the vendor's, which serves a feed of each type. */
export class SharingGroup {
  readonly list: ListFeed;
  readonly taxii: TaxiiFeed;
  readonly misp: MispFeed;
  readonly server: SimulatedServer;
  token = 'simulatedFeedTokenNotASecret0000';
  private readonly feeds: SimulatedFeed[];

  constructor(clock: Clock) {
    this.list = new ListFeed(clock);
    this.taxii = new TaxiiFeed(clock);
    this.misp = new MispFeed(clock);
    this.feeds = [this.list, this.taxii, this.misp];
    const routes = this.feeds.flatMap((feed) => feed.routes);
    this.server = new SimulatedServer(clock, routes, (authorization) => {
      if (authorization !== `Bearer ${this.token}`) throw new HttpError(401, 'bad token');
    });
  }

  /** Each feed's section of the config, apart from its name, by its type. */
  get settings(): Record<string, { type: string; url: string; token: string }> {
    return Object.fromEntries(
      this.feeds.map(({ type, path }) => [type, { type, url: this.server.url + path, token: this.token }]),
    );
  }
}
