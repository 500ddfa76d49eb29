import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

const ABSENT =
  'This needs the axon_nb server extension. Run `jupyter server extension enable axon_nb` and restart Jupyter.';

let absent = false;

async function request<T>(address: string, init: RequestInit): Promise<T> {
  if (absent) {
    throw new Error(ABSENT);
  }
  const settings = ServerConnection.makeSettings();
  const response = await ServerConnection.makeRequest(
    URLExt.join(settings.baseUrl, 'axon/api/') + address,
    init,
    settings
  );
  if (response.status === 404) {
    absent = true;
    throw new Error(ABSENT);
  }
  if (!response.ok) {
    throw await ServerConnection.ResponseError.create(response);
  }
  return (await response.json()) as T;
}

export function get<T>(route: string, query: Record<string, string>): Promise<T> {
  return request(route + URLExt.objectToQueryString(query), {});
}

export function post<T>(route: string, body: object): Promise<T> {
  return request(route, { method: 'POST', body: JSON.stringify(body) });
}

export function projectOf(path: string): Promise<{ locator: string; name: string }> {
  return get('project', { path });
}

/** Makes a function that runs the jobs given to it one at a time, in order. */
export function queue(): <T>(job: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return job => {
    const result = last.then(job);
    last = result.catch(() => undefined);
    return result;
  };
}

/** For the requests that cells make: the store hears of choices in order, and scrolling cannot flood the server. */
export const inTurn = queue();
