export type State = { view: string; [key: string]: unknown };

/** Sends a body to the `view` or `action` route. It rejects with an Error whose message is for the user. */
export type Transport = (route: "view" | "action", body: object) => Promise<unknown>;

/** A control that needs a hook is shown only if the hook is given. What a hook throws is shown in the view. */
export interface Hooks {
  /** `path` is relative to the server's root, and `cell` is a cell's id. */
  jump?(place: { path: string; cell: string }): unknown;
  /** `source` is the first line of a cell that follows the turn, in the project with this locator. */
  continue?(cell: { source: string; project: string }): unknown;
}

export interface Options {
  transport: Transport;
  state: State;
  hooks?: Hooks;
  /** Called after the user has changed the state, to save it. */
  onState?(state: State): void;
  /** Called before a link opens another view. Return true to show it elsewhere instead. */
  onGo?(state: State): boolean;
}

export interface View {
  /** Settles after the first paint, or its error. */
  readonly ready: Promise<void>;
  readonly state: State;
  /** Show a state, with a way back to this one. */
  go(state: State): Promise<void>;
  /** Show a state, and forget the way back. */
  show(state: State): Promise<void>;
  focus(): void;
  dispose(): void;
}

/** The element's children stay until the first paint. The view fills the element's height, if it has one. */
export function mount(element: HTMLElement, options: Options): View;
