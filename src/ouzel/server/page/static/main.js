// Starts the page.

import { offerModels, startChat } from "./chat/chat.js";
import { drawIcons } from "./dom.js";
import { startLayout } from "./layout.js";
import { watchEngine } from "./live/live.js";

drawIcons();
startLayout();
startChat();
watchEngine(offerModels);
