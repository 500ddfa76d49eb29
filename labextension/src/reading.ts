/** What a cell's text and outputs say about it. None of this needs a kernel or the server. */

import type { ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, utf8ToBytes } from '@noble/hashes/utils.js';

const MIME = 'application/vnd.axon.turn+json';
const MAGIC = /^\s*%%axon(?!\S)(.*)/;
const FRESH = /\s--fresh(?!\S)/g;
/** Text that could reach a thread: it calls something, or has a magic that does more than load. */
const MAY_CALL = /\(|%(?!load_ext)/;
const OPTION = /\s#.*|(?:--(thread|branch|into)\s+|\b(\w+)\s*=\s*)("(?:\\"|[^"])*"|'[^']*'|“[^“”]*”|\S+)/g;

/** One call of a recording. The execution thread has the name "". */
export interface Call {
  thread: string;
  branch: string;
  kind: string;
  source: string;
  anchor: string | null;
  turn: string | null;
  pinned: boolean;
  reply?: { model?: string | null };
}

export interface Reading {
  /** For an `%%axon` cell, its options as they are written. */
  line?: Partial<Record<string, string>>;
  calls: Call[];
  /** The call whose answer an `%%axon` cell shows. */
  shown?: Call;
  run?: { asked?: number; stale?: number };
  edited: boolean;
  /** A Python cell that may have calls which its outputs do not show: it was cleared, or is yet to finish. */
  unseen?: boolean;
}

/** Where `%%axon` begins in a cell's text, or -1. */
export function magicAt(source: string): number {
  return MAGIC.test(source) ? source.indexOf('%%axon') : -1;
}

export function withFresh(source: string): string {
  return source.replace(MAGIC, (_all, line: string) => `%%axon --fresh${line.replace(FRESH, '')}`);
}

export function unquoted(value = ''): string {
  return /^["'“]/.test(value) ? value.slice(1, -1).replaceAll('\\"', '"') : value;
}

/**
 * Gives what `source_hash` in axon_nb/core/hashing.py gives. It is repeated here since a recording holds only
 * the hash, and an edit must be marked with no kernel or server to ask. The browser's own SHA-256 needs HTTPS.
 */
function sourceHash(source: string): string {
  const [line, ...body] = source.replaceAll('\r\n', '\n').trim().split('\n');
  const words = line.replace(FRESH, '').trim().split(/\s+/);
  const json = `[[${words.map(word => JSON.stringify(word)).join(', ')}], ${JSON.stringify(body.join('\n'))}]`;
  const ascii = json.replace(/[\x7f-\uffff]/g, unit => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return bytesToHex(sha256(utf8ToBytes(ascii))).slice(0, 32);
}

/** A recording is untrusted, so anything may be in its place. */
function isCall(value: unknown): value is Call {
  const call = value as Partial<Call> | null;
  return [call?.thread, call?.branch, call?.turn ?? ''].every(field => typeof field === 'string');
}

function parse(cell: ICodeCellModel): Reading {
  const reading: Reading = { calls: [], edited: false };
  for (let at = 0; at < cell.outputs.length; at++) {
    const output = cell.outputs.get(at);
    const calls = output.type === 'display_data' && (output.data[MIME] as { calls?: unknown } | undefined)?.calls;
    if (Array.isArray(calls)) {
      reading.calls = reading.calls.concat(calls.filter(isCall));
      reading.run = output.metadata.axon as Reading['run'];
    }
  }
  const source = cell.sharedModel.getSource();
  const magic = MAGIC.exec(source);
  if (magic) {
    reading.line = Object.fromEntries([...magic[1].matchAll(OPTION)].map(match => [match[1] || match[2], match[3]]));
    reading.shown = reading.calls.find(call => call.kind === 'turn');
    reading.edited = !!reading.shown && reading.shown.source !== sourceHash(source);
  } else if (!reading.calls.length && MAY_CALL.test(source)) {
    reading.unseen = cell.executionCount === null || cell.executionState === 'running';
  }
  return reading;
}

const readings = new WeakMap<ICellModel, Reading | null>();
const NOTHING: Reading = { calls: [], edited: false };

/** A cell is read again only after it has changed. */
export function read(cell: ICellModel): Reading {
  if (cell.type !== 'code') {
    return NOTHING;
  }
  if (!readings.has(cell)) {
    cell.contentChanged.connect(() => readings.set(cell, null));
  }
  const reading = readings.get(cell) ?? parse(cell as ICodeCellModel);
  readings.set(cell, reading);
  return reading;
}

/** Where the cells so far leave a branch. After a cell with no output, that is not `known`. */
interface End {
  turn: string | null;
  stale: boolean;
  known: boolean;
}

/** The cells whose answers followed other turns than the cells above them show now. */
export function outOfLine(cells: Iterable<ICellModel>): Set<ICellModel> {
  const found = new Set<ICellModel>();
  const threads = new Map<string, Map<string, End>>();
  const endsOf = (thread: string) => {
    const ends = threads.get(thread) ?? new Map<string, End>();
    threads.set(thread, ends);
    return ends;
  };
  let allSeen = true;

  for (const cell of cells) {
    const { line, calls, unseen } = read(cell);
    if (unseen) {
      allSeen = false;
      for (const ends of threads.values()) {
        ends.forEach(end => (end.known = false));
      }
    }
    if (line && !calls.length) {
      endsOf(unquoted(line.thread)).set(unquoted(line.branch) || 'main', { turn: null, stale: false, known: false });
    }
    for (const call of calls.filter(each => each.kind === 'turn' || each.kind === 'mark')) {
      const ends = endsOf(call.thread);
      const main = ends.get('main') ?? { turn: null, stale: false, known: true };
      const above = ends.get(call.branch) ?? { ...main, known: main.known && allSeen };
      const starts = call.kind === 'mark' ? [above, ...ends.values()] : [above];
      const stale = !call.pinned && (above.stale || starts.every(end => end.known && end.turn !== call.anchor));
      ends.set(call.branch, { turn: call.turn, stale, known: true });
      if (stale) {
        found.add(cell);
      }
    }
  }
  return found;
}
